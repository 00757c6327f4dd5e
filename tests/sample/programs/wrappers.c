/* Only `thin` is a wrapper: `exchange` makes too many calls, and `used_once` has one caller. */
int communicate(int value);

static int thin(int value)
{
    return communicate(value) + 1;
}

static int exchange(int value)
{
    return communicate(communicate(communicate(value))) + 1;
}

static int used_once(int value)
{
    return communicate(value + 3) + 2;
}

int first(int value)
{
    return thin(exchange(value)) * 3;
}

int second(int value)
{
    return used_once(exchange(thin(value))) * 5;
}
