"""Where a module's separate debug files may lie. It never asks a server for one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from posixpath import dirname, join, normpath

from mpitrace.target import procfs

_SYSTEM_FOLDER = "/usr/lib/debug"


class DebugFiles:
    """Offers candidates one by one. Whoever takes them checks their build ids."""

    def __init__(self, module_path: str, module_uid: int, roots: Sequence[str]) -> None:
        self._module_path = module_path
        self._module_uid = module_uid
        self._roots = roots
        self._searches: dict[str, Iterator[tuple[str, str]]] = {}
        self._debug_path = module_path

    def open_next(self, kind: str, build_id: str, link: str) -> int | None:
        """`kind` is `debug`, or `shared` for the part that dwz has split off."""
        if kind not in self._searches:
            paths = list(self._paths(kind, build_id, link))
            self._searches[kind] = ((root, path) for path in paths for root in self._roots)
        for root, path in self._searches[kind]:
            with suppress(OSError), procfs.closing(_handle(root, path)) as handle:
                # The module names the path, so root opens only what the module's owner could have.
                if _is_systems(path) or os.fstat(handle).st_uid == self._module_uid:
                    fd = procfs.open_to_read(handle)
                    if kind == "debug":
                        self._debug_path = path
                    return fd
        self._debug_path = self._module_path
        return None

    def _paths(self, kind: str, build_id: str, link: str) -> Iterator[str]:
        folder = dirname(self._module_path)
        if build_id:
            yield f"{_SYSTEM_FOLDER}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
        if link and kind == "shared":
            yield normpath(join(dirname(self._debug_path), link))
        elif link and "/" not in link:
            for each in (folder, f"{folder}/.debug", _SYSTEM_FOLDER + folder):
                if (path := normpath(join(each, link))) != self._module_path:
                    yield path


def _is_systems(path: str) -> bool:
    return path.startswith(f"{_SYSTEM_FOLDER}/")


def _handle(root: str, path: str) -> int:
    """Only the links in this node's own debug folder are not a user's."""
    if root == "/" and _is_systems(path):
        return os.open(path, os.O_PATH)
    return procfs.open_without_links(root, path)
