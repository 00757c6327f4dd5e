"""Skips for what a machine lacks. With --no-skips, as in CI, each of them is a failure."""

import os
import shutil

import pytest


def require_root():
    if os.geteuid() != 0:
        pytest.skip("needs root: run scripts/test")


def require_program(name):
    """The path of an installed program."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed: run scripts/test")
