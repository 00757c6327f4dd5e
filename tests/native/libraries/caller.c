#include "subject.h"

int CALLER(int value)
{
    return subject_add(value, 1);
}
