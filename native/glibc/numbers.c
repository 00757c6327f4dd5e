/* SPDX-License-Identifier: Apache-2.0 */
/* Since 2.38, glibc's headers give these functions new names, for versions that also take "0b1".
 * Its headers are left out here, so that the old names can be reached. */
#include <stdarg.h>

#define FORWARD(type, name)                                                                        \
    type old_##name(const char *, char **, int) __asm__(#name);                                    \
    type new_##name(const char *, char **, int) __asm__("__isoc23_" #name);                        \
    type new_##name(const char *text, char **end, int base)                                        \
    {                                                                                              \
        return old_##name(text, end, base);                                                        \
    }

#define FORWARD_SCAN(name)                                                                         \
    int old_##name(const void *, const char *, va_list) __asm__("__isoc99_v" #name);               \
    int new_##name(const void *, const char *, ...) __asm__("__isoc23_" #name);                    \
    int new_##name(const void *source, const char *format, ...)                                    \
    {                                                                                              \
        va_list targets;                                                                           \
        va_start(targets, format);                                                                 \
        int count = old_##name(source, format, targets);                                           \
        va_end(targets);                                                                           \
        return count;                                                                              \
    }

FORWARD(long, strtol)
FORWARD(long long, strtoll)
FORWARD(unsigned long, strtoul)
FORWARD(unsigned long long, strtoull)
FORWARD_SCAN(sscanf)
FORWARD_SCAN(fscanf)
