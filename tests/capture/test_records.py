from mpitrace.bundle import bundle_root
from mpitrace.capture.bpf.program import LAYOUT
from support.processes import run


def test_python_lays_out_every_record_as_the_compiler_does(tmp_path):
    checks = ["#include <stddef.h>", '#include "mpitrace_maps.h"']
    for name, dtype in LAYOUT.structures.items():
        checks.append(f'_Static_assert(sizeof(struct {name}) == {dtype.itemsize}, "");')
        for member, (_, offset) in dtype.fields.items():
            checks.append(f'_Static_assert(offsetof(struct {name}, {member}) == {offset}, "");')
    source, share = tmp_path / "layout.c", bundle_root() / "share"
    source.write_text("\n".join(checks))
    assert {"mpitrace_site", "mpitrace_thread_state"} <= LAYOUT.structures.keys()
    includes = [f"-I{share}/bpf", f"-I{share}/record"]
    run(["cc", "-fsyntax-only", "-Wpadded", "-Werror", *includes, source])
