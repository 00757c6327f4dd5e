#include <vector>

namespace physics
{
struct Pair {
    __attribute__((noinline)) double compute(const std::vector<double> &forces, int) const;
};
} // namespace physics

__attribute__((noinline)) double callee(double value);

static inline __attribute__((always_inline)) double inlined(double value)
{
    return callee(value) + 1; /* the site */
}

double physics::Pair::compute(const std::vector<double> &forces, int index) const
{
    return forces.size() * inlined(forces[index]);
}

static __attribute__((noinline)) double hidden(double value)
{
    return value * value;
}

double callee(double value)
{
    return hidden(value) - 1;
}
