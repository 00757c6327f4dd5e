/* SPDX-License-Identifier: Apache-2.0 */
#include "arch.h"

    .text
    TRAMPOLINE

    .section .note.GNU-stack, "", %progbits
