/* SPDX-License-Identifier: Apache-2.0 */
/* Since 2.34 a program's start-up code leaves its constructors to glibc. An older one has to be
 * given a function that runs them, which newer ones accept too. */

typedef int main_function(int, char **, char **);
typedef void constructor(int, char **, char **);

extern constructor *const first_constructor[] __asm__("__init_array_start");
extern constructor *const end_of_constructors[] __asm__("__init_array_end");

int old_start(main_function *, int, char **, constructor *, void *, void *, void *);
__asm__(".symver old_start, __libc_start_main@" FIRST_VERSION);

static void construct(int argc, char **argv, char **environment)
{
    for (constructor *const *each = first_constructor; each != end_of_constructors; each++)
        (*each)(argc, argv, environment);
}

int start(main_function *, int, char **, void *, void *, void *,
          void *) __asm__("__wrap___libc_start_main");

int start(main_function *program, int argc, char **argv, void *init, void *fini, void *loader_fini,
          void *stack_end)
{
    (void)init;
    return old_start(program, argc, argv, construct, fini, loader_fini, stack_end);
}
