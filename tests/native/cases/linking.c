/* Built in each way that changes how a call is made. */
#include "case.h"

int (*stored_pointer)(int, int) = subject_add;
int (*const constant_pointer)(int, int) = subject_add;
int (*reassigned_pointer)(int) = subject_negate;

CASE(every_kind_of_reference_counts_once)
{
    count_calls("subject_add");
    int (*volatile address)(int, int) = subject_add;
    int (*const *volatile constant)(int, int) = &constant_pointer;
    int (*found)(int, int) = dlsym(RTLD_DEFAULT, "subject_add");
    EQUAL(subject_add(1, 2), 3);
    EQUAL(address(1, 2), 3);
    EQUAL(stored_pointer(1, 2), 3);
    EQUAL((*constant)(1, 2), 3);
    EQUAL(found(1, 2), 3);
    EQUAL(first_caller(2), 3);
    EQUAL(second_caller(2), 3);
    EQUAL(counts.entered, 7);
    EQUAL(counts.left, 7);
    CHECK(address == found && address == stored_pointer && address == *constant);
}

CASE(a_pointer_in_a_librarys_variable_is_hooked)
{
    count_calls("subject_negate");
    EQUAL(subject_table[1](3), -3);
    EQUAL(counts.left, 1);
}

DIGIT_WRAPPER(one, 1);

CASE(a_wrapper_is_entered_once)
{
    EQUAL(gotcha_wrap(&one_binding, 1, "one"), GOTCHA_SUCCESS);
    EQUAL(subject_add(2, 3), 51);
    EQUAL(stored_pointer(2, 3), 51);
    EQUAL(first_caller(4), 51);
    EQUAL(second_caller(4), 51);
}

static int identity(int value)
{
    return value;
}

CASE(a_pointer_that_the_program_has_set_is_left_alone)
{
    reassigned_pointer = identity;
    struct mpitrace_hook *hook = count_calls("subject_*");
    stored_pointer = one_wrapper;
    load("./libplugin_1.so", 0);
    EQUAL(reassigned_pointer, identity);
    mpitrace_hook_remove(hook);
    EQUAL(stored_pointer, one_wrapper);
}

static void read_file_mappings(char *text, size_t size)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    char line[1024];
    text[0] = 0;
    while (fgets(line, sizeof line, maps))
        if (strchr(line, '/') && strlen(text) + strlen(line) < size)
            strcat(text, line);
    fclose(maps);
}

CASE(page_protections_stay_as_they_were)
{
    static char before[1 << 16], after[1 << 16];
    read_file_mappings(before, sizeof before);
    struct mpitrace_hook *hook = count_calls("subject_*");
    read_file_mappings(after, sizeof after);
    CHECK(strstr(before, "r--p") && strcmp(before, after) == 0);
    mpitrace_hook_remove(hook);
    read_file_mappings(after, sizeof after);
    CHECK(strcmp(before, after) == 0);
}
