__attribute__((symver("versioned@VERSION_1"))) int version_1(void)
{
    return 1;
}

__attribute__((symver("versioned@@VERSION_2"))) int version_2(void)
{
    return 2;
}
