/* A GOTCHA tool that wraps from its constructor: it adds 1000 to sums, and 1 to main's status. */
#include <gotcha/gotcha.h>

static gotcha_wrappee_handle_t add_handle, main_handle;

static int add_wrapper(int a, int b)
{
    GOTCHA_MAKE_FUNCTION_PTR(next, int, int, int) = gotcha_get_wrappee(add_handle);
    return next(a, b) + 1000;
}

static int main_wrapper(int argc, char **argv)
{
    GOTCHA_MAKE_FUNCTION_PTR(next, int, int, char **) = gotcha_get_wrappee(main_handle);
    return next(argc, argv) + 1;
}

__attribute__((constructor)) static void start(void)
{
    struct gotcha_binding_t bindings[] = {{"subject_add", add_wrapper, &add_handle},
                                          {"main", main_wrapper, &main_handle}};
    gotcha_wrap(bindings, 2, "tool");
}
