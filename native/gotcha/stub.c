#include "arch.h"
#include "interpose.h"

void *interpose_stub(void (*trampoline)(void), void *context)
{
    static size_t used;
    size_t index = __atomic_fetch_add(&used, 1, __ATOMIC_RELAXED);
    if (index >= ARCH_STUB_COUNT)
        return NULL;
    arch_stub_cells[index] = (struct arch_stub_cell){trampoline, context};
    return (void *)(arch_stubs + index * ARCH_STUB_SIZE);
}
