"""Runs each CASE of the C programs in cases/, in a process of its own, on each build."""

import re

import pytest
from native.builds import BUILDS, HERE, MARKS

# AddressSanitizer wraps dlopen: it becomes the caller, and refuses RTLD_DEEPBIND.
NOT_UNDER_SANITIZERS = {
    "deep_binding_is_kept",
    "dlopen_keeps_the_callers_origin",
    "dlopen_keeps_the_callers_search_path",
    "every_function_can_be_hooked_at_once",
}
LINKINGS = {
    "lazy": ["-Wl,-z,lazy"],
    "now": ["-Wl,-z,now"],
    "no-plt": ["-fno-plt"],
    "no-pie": ["-no-pie", "-fno-pie"],
    "no-pie-now": ["-no-pie", "-fno-pie", "-Wl,-z,now"],
    "branch-protection": ["-fcf-protection", "-Wl,-z,ibtplt"],
}
AARCH64_LINKINGS = {**LINKINGS, "branch-protection": ["-mbranch-protection=standard"]}


def cases(*sources):
    return [
        pytest.param(build, HERE / "cases" / source, case, id=f"{build}-{case}", marks=MARKS[build])
        for build in BUILDS
        for source in sources
        for case in re.findall(r"^CASE\((\w+)\)", (HERE / "cases" / source).read_text(), re.M)
        if not (build == "sanitized" and case in NOT_UNDER_SANITIZERS)
    ]


@pytest.mark.parametrize(
    ("name", "source", "case"),
    cases("api.c", "loader.c", "other_tools.c", "hooks.c", "control_flow.cc", "unwinding.c"),
)
def test_case(builds, name, source, case):
    build = builds(name)
    preload = "libinterposer.so" if "preloaded_interposer" in case else None
    # AArch64's PLT has no unwind information, with or without hooks.
    flags = ["-fno-plt"] if source.stem == "unwinding" else []
    assert build.run(build.program(source, *flags), case, preload=preload).stdout == "passed\n"


@pytest.mark.parametrize("linking", LINKINGS)
@pytest.mark.parametrize(("name", "source", "case"), cases("linking.c"))
def test_linking(builds, name, source, case, linking):
    build = builds(name)
    flags = (AARCH64_LINKINGS if name == "aarch64" else LINKINGS)[linking]
    assert build.run(build.program(source, *flags), case).stdout == "passed\n"


def test_main_is_wrapped_from_constructors(build):
    program = build.program(HERE / "cases/wrapped_main.c")
    build.run(program, "two", "arguments", status=30)
    build.run(program, "two", "arguments", preload="libtool.so", status=31)
