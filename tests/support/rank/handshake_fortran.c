/* Lets Fortran say `call pause_at('ready')`. */
#include "handshake.h"

void pause_at_(const char *checkpoint, size_t length)
{
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)length, checkpoint);
    pause_at(name);
}
