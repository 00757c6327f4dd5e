"""Python's frames, and its uncaught exception, in a rank's table."""

import numpy as np

from mpitrace.capture.recorder.table import Table, text_of
from mpitrace.profile.model import PythonException
from mpitrace.profile.values import ELIDED, Location, Stack
from mpitrace.stacks.python import python_frame


def python_place(record: np.void) -> Location:
    return python_frame(text_of(record["function"]), text_of(record["file"]), int(record["line"]))


def read_exception(table: Table) -> PythonException | None:
    """The latest, since a program that embeds Python can outlive one."""
    records = table.array("exceptions")
    if not len(records):
        return None
    record = records[-1]
    ring, depth = record["frames"], int(record["depth"])
    ages = range(min(depth, len(ring)))
    frames = [python_place(ring[(depth - 1 - age) % len(ring)]) for age in ages]
    stack = Stack(frames + [ELIDED] * (depth > len(ring)))
    return PythonException(text_of(record["type"]), text_of(record["text"]), stack)
