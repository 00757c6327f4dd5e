"""The fast formatting, against Python's own."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mpitrace.output.trace import cells

EDGES = [10**power + step for power in range(19) for step in (-1, 0, 1)]
NUMBERS = st.lists(st.sampled_from(EDGES) | st.integers(0, 2**63 - 1), min_size=1)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(NUMBERS, st.integers(0, 22))
def test_numbers_are_written_as_python_writes_them(numbers, width):
    values = np.array(numbers)
    found = cells.lines(
        cells.integer(values, width),
        b"|",
        cells.thousandths(values, width + 4),
        b"|",
        cells.only(values > 0, cells.thousandths(-values)),
        cells.choice(["|", "|odd "], values % 2),
        cells.padded(values % 10**6, 6),
        b"\n",
    )
    expected = []
    for n in numbers:
        negative = f"-{n // 1000}.{n % 1000:03}" if n else ""
        decimal = f"{n // 1000:{width}}.{n % 1000:03}"
        expected.append(f"{n:{width}}|{decimal}|{negative}|{'odd ' * (n % 2)}{n % 10**6:06}")
    assert found.decode().splitlines() == expected
