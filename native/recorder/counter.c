/* SPDX-License-Identifier: Apache-2.0 */
/* Lets Python read the clock that ranks stamp their calls with, so that the two never drift. */
#include "arch.h"

__attribute__((visibility("default"))) uint64_t mpitrace_counter(void)
{
    return arch_counter();
}
