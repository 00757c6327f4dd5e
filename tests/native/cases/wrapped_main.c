/* Wraps main from the program's own constructor. */
#include <gotcha/gotcha.h>

static gotcha_wrappee_handle_t handle;

static int wrapper(int argc, char **argv, char **environment)
{
    return 10 *
           ((int (*)(int, char **, char **))gotcha_get_wrappee(handle))(argc, argv, environment);
}

__attribute__((constructor)) static void start(void)
{
    gotcha_wrap(&(gotcha_binding_t){"main", wrapper, &handle}, 1, "program");
}

int main(int argc, char **argv)
{
    return argv[argc] ? 0 : argc;
}
