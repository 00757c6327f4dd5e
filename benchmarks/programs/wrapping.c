/* With -DLIBRARY, an empty function. Otherwise prints the nanoseconds that a call to it takes when
 * it is wrapped as the argument says. */
#ifdef LIBRARY
void empty(void)
{
}
#else
#include <gotcha/gotcha.h>
#include <mpitrace/hook.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { CALLS = 5000000 };

void empty(void);
static gotcha_wrappee_handle_t handle;

static void wrapper(void)
{
    ((void (*)(void))gotcha_get_wrappee(handle))();
}

static void callback(struct mpitrace_hook_call *call)
{
    (void)call;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv)
{
    const char *kind = argv[argc - 1];
    struct mpitrace_hook_config config = {sizeof config, "empty", callback};
    if (strcmp(kind, "post_call") == 0)
        config.post_call = callback;
    if (strstr(kind, "_call") && mpitrace_hook_add(&config, NULL))
        return 1;
    if (strcmp(kind, "wrapper") == 0 &&
        gotcha_wrap(&(gotcha_binding_t){"empty", wrapper, &handle}, 1, "benchmark"))
        return 1;

    double start = now();
    for (int i = 0; i < CALLS; i++)
        empty();
    printf("%f\n", (now() - start) / CALLS);
}
#endif
