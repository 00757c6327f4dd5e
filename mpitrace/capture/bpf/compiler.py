"""A program that compiles BPF source with BCC, so that LLVM's memory goes when it ends.

It runs with the standard library alone: compiler.py BCC_PACKAGE [FLAG]... < SOURCE > JSON
"""

import ctypes
import importlib.util
import json
import os
import sys
from typing import Any

CANNOT_LOAD = 3
_MAP_FIELDS = {
    "kind": "bpf_table_type_id",
    "key_bytes": "bpf_table_key_size_id",
    "value_bytes": "bpf_table_leaf_size_id",
    "capacity": "bpf_table_max_entries_id",
    "flags": "bpf_table_flags_id",
    "fd": "bpf_table_fd_id",
}


def _import_bcc(package: str) -> Any:
    """Alone, since the other packages in its folder may be for another interpreter."""
    spec = importlib.util.spec_from_file_location("bcc", f"{package}/__init__.py")
    assert spec and spec.loader
    module = sys.modules["bcc"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _compile(bcc: Any, source: bytes, flags: list[str]) -> dict[str, Any]:
    compiled, library = bcc.BPF(text=source, cflags=flags), bcc.lib
    module = ctypes.c_void_p(compiled.module)
    library.bpf_table_name.restype = ctypes.c_char_p
    maps = {
        library.bpf_table_name(module, number).decode(): {
            field: getattr(library, call)(module, number) for field, call in _MAP_FIELDS.items()
        }
        for number in map(ctypes.c_ulonglong, range(library.bpf_num_tables(module)))
    }
    names = (library.bpf_function_name(module, n) for n in range(library.bpf_num_functions(module)))
    return {"maps": maps, "code": {name.decode(): compiled.dump_func(name).hex() for name in names}}


def _main(package: str, *flags: str) -> int:
    try:
        bcc = _import_bcc(package)
    except (ImportError, OSError) as error:
        print(error, file=sys.stderr)
        return CANNOT_LOAD
    try:
        print(json.dumps(_compile(bcc, sys.stdin.buffer.read(), list(flags))), flush=True)
    except Exception as error:  # noqa: BLE001 (BCC raises nothing more exact)
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    # BCC's own clean-up is slow, and of no use here.
    os._exit(_main(*sys.argv[1:]))
