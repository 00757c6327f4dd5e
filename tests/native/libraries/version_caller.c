#include "subject.h"

#ifdef OLD
__asm__(".symver versioned, versioned@VERSION_1");
#endif

int CALLER(void)
{
    return versioned();
}
