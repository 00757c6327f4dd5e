from functools import cache

import pytest
from native.builds import BUILDS, MARKS


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    """builds(name) -> Build, made on first use"""
    return cache(lambda name: BUILDS[name](tmp_path_factory.mktemp(name)))


@pytest.fixture(params=[pytest.param(name, marks=MARKS[name]) for name in BUILDS])
def build(request, builds):
    return builds(request.param)
