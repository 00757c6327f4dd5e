"""Writes C functions with random signatures, and calls that check each value on the other side."""

import random
from dataclasses import dataclass

INTEGERS = ["signed char", "short", "int", "long", "__int128"]
REALS = ["float", "double", "long double"]
# What survives the promotions of a variadic call.
UNPROMOTED = ["int", "long", "double", "long double"]


@dataclass
class Value:
    type: str
    initializer: str
    # For each scalar inside: how to reach it, and what it must be.
    scalars: list

    def check(self, variable):
        return " && ".join(f"{variable}{path} == {text}" for path, text in self.scalars)

    @property
    def expression(self):
        return f"({self.type}){self.initializer}"


class Generator:
    def __init__(self, seed, vector_sizes):
        self.random = random.Random(seed)
        self.vector_sizes = vector_sizes
        self.types = [
            f"typedef double vector{size} __attribute__((vector_size({size})));"
            for size in vector_sizes
        ]

    def scalar(self, name):
        if name in INTEGERS:
            high, low = self.random.getrandbits(62), self.random.getrandbits(63)
            text = f"({name})((__int128){high} << 64 | {low})"
        else:
            text = f"({name})0x1.{self.random.getrandbits(112):028x}p{self.random.randint(-9, 9)}L"
            if name.startswith("_Complex"):
                text = f"({name})({text} + {self.random.randint(1, 99)}.25i)"
        return Value(name, text, [("", text)])

    def aggregate(self, name, members, path):
        scalars = [
            (path.format(index) + inner, text)
            for index, member in enumerate(members)
            for inner, text in member.scalars
        ]
        return Value(name, "{" + ", ".join(m.initializer for m in members) + "}", scalars)

    def vector(self):
        size = self.random.choice(self.vector_sizes)
        lanes = [self.scalar("double") for _ in range(size // 8)]
        if self.random.random() < 0.3:  # a wide register that looks unused
            lanes[2:] = [Value("double", "0", [("", "0")]) for _ in lanes[2:]]
        return self.aggregate(f"vector{size}", lanes, "[{}]")

    def structure(self):
        kinds = self.random.choice([INTEGERS + REALS, ["float"], ["double"], ["long double"]])
        count = self.random.choice([1, 2, 2, 3, 4, 9])
        members = [self.scalar(self.random.choice(kinds)) for _ in range(count)]
        name = f"struct s{len(self.types)}"
        fields = "".join(f"{member.type} m{index}; " for index, member in enumerate(members))
        self.types.append(f"{name} {{ {fields}}};")
        return self.aggregate(name, members, ".m{}")

    def value(self):
        return self.random.choice(
            [
                lambda: self.scalar(self.random.choice(INTEGERS)),
                lambda: self.scalar(self.random.choice(REALS)),
                lambda: self.scalar("_Complex " + self.random.choice(REALS)),
                self.vector,
                self.structure,
            ]
        )()

    def function(self, name):
        """Its declaration, its definition, and a statement that calls it."""
        result = self.value()
        fixed = [self.value() for _ in range(self.random.choice([0, 1, 3, 8, 14, 22]))]
        extra = []
        if self.random.random() < 0.25:
            fixed.append(self.scalar("int"))
            extra = [self.scalar(kind) for kind in self.random.choices(UNPROMOTED, k=12)]

        parameters = [f"{value.type} a{i}" for i, value in enumerate(fixed)] + ["..."] * bool(extra)
        head = f"{result.type} {name}({', '.join(parameters) or 'void'})"
        body = [f"assert({value.check(f'a{i}')});" for i, value in enumerate(fixed)]
        if extra:
            body.append(f"va_list rest; va_start(rest, a{len(fixed) - 1});")
            body += [f"assert({value.check(f'va_arg(rest, {value.type})')});" for value in extra]
            body.append("va_end(rest);")
        body.append(f"return {result.expression};")
        arguments = ", ".join(value.expression for value in fixed + extra)
        call = f"{{ {result.type} r = {name}({arguments}); assert({result.check('r')}); }}"
        return f"{head};", "\n".join([head, "{", *body, "}"]), call


def generate(seed, count, vector_sizes):
    """The source of a library of `random_N` functions, and of one with `call_each`."""
    generator = Generator(seed, vector_sizes)
    functions = [generator.function(f"random_{number}") for number in range(count)]
    declarations, definitions, calls = zip(*functions, strict=True)
    common = [
        "#include <assert.h>",
        "#include <stdarg.h>",
        *generator.types,
        *declarations,
    ]
    callers = [f"static void call_{number}(void) {call}" for number, call in enumerate(calls)]
    each = " ".join(f"call_{number}();" for number in range(count))
    return (
        "\n".join([*common, *definitions, ""]),
        "\n".join([*common, *callers, f"void call_each(void) {{ {each} }}", ""]),
    )
