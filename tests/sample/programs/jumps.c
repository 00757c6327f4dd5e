/* With -O2, `outer` and `middle` end with a jump, and leave no frame. */
int communicate(int value);

static __attribute__((noipa)) int inner(int value)
{
    return communicate(value) + 1;
}

static __attribute__((noipa)) int middle(int value)
{
    return inner(value * 3);
}

static __attribute__((noipa)) int outer(int value)
{
    int known = communicate(value);
    return middle(known); /* the site */
}

int step(int value)
{
    return outer(value) + 2;
}
