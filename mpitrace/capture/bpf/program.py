"""Loads the BPF programs, and owns them and their maps."""

import os
import struct
from collections.abc import Mapping

import numpy as np

from mpitrace.capture.bpf import features, support, syscall
from mpitrace.capture.bpf.bytecode import compiled
from mpitrace.capture.bpf.syscall import HashMap
from mpitrace.capture.records import RECORD_HEADER, SITE, read_layout

LAYOUT = read_layout(RECORD_HEADER, "bpf/mpitrace_maps.h")
PROBE = LAYOUT.structures["mpitrace_probe"]
EXIT = LAYOUT.structures["mpitrace_exit"]
NUMBER = np.dtype([("value", np.uint64)])

_BLANK_TAG = struct.pack("I", LAYOUT.constants["MPITRACE_BLANK_TAG"])


class Program:
    """Its maps are sized for `expected_ranks`, or one rank a core if that is more."""

    def __init__(self, expected_ranks: int, defines: Mapping[str, int]) -> None:
        ranks = max(expected_ranks, os.cpu_count() or 1, 128)
        # Each size is compiled apart, so there are few.
        ranks += -ranks % 64
        sizes = {
            "MAX_RANKS": 2048,
            "MAX_THREADS": 64 * ranks,
            "MAX_SITES": 256 * ranks,
            "MAX_PEEKS": 4096,
            "MAX_SIGNATURES": 256 * ranks,
            "MAX_PAYLOADS": 128 * ranks,
            "MAX_PEERS": 512 * ranks,
            # Two links of a large library, while one replaces the other.
            "MAX_ADDRESSES": 1536 * ranks,
            # The links of one rank share their entries for exits.
            "MAX_EXIT_ADDRESSES": 2560 * ranks,
        }
        self._descriptors: list[int] = []
        self._bytecode = compiled({**sizes, **defines})
        self._maps: dict[str, int] = {}
        try:
            for name, shape in self._bytecode.maps.items():
                self._maps[name] = syscall.create_map(name, *shape[:-1])
                self._descriptors.append(self._maps[name])
            on_exit = self._load("on_thread_exit", syscall.RAW_TRACEPOINT)
            self._descriptors.append(syscall.open_raw_tracepoint("sched_process_exit", on_exit))
        except OSError as error:
            self.close()
            raise support.refusal("load the BPF programs", str(error.strerror)) from None

        types = LAYOUT.structures
        self.ranks = self.map("ranks", np.dtype("u4"), types["mpitrace_rank_totals"])
        self.threads = self.map("threads", np.dtype("u8"), types["mpitrace_thread_state"])
        self.sites = self.map("sites", types["mpitrace_site_key"], SITE)
        self.peeks = self.map("peeks", types["mpitrace_function_key"], NUMBER)
        self.restored_at = self.map("restored_at", types["mpitrace_function_key"], NUMBER)

    def map(self, name: str, key: np.dtype[np.generic], value: np.dtype[np.void]) -> HashMap:
        return HashMap(self._maps[name], key, value, self._bytecode.maps[name].capacity)

    def load(self, function: str, attach_type: int = 0, tag: int = 0) -> int:
        """The descriptor of a new program for uprobes. It lives as long as this object."""
        try:
            return self._load(function, syscall.KPROBE, attach_type, tag)
        except OSError as error:
            raise support.refusal("load the BPF programs", str(error.strerror)) from None

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _load(self, function: str, kind: int, attach_type: int = 0, tag: int = 0) -> int:
        code = self._bytecode.linked(function, self._maps).replace(
            _BLANK_TAG, struct.pack("I", tag)
        )
        fd = syscall.load_program(function, kind, code, features.version_code(), attach_type)
        self._descriptors.append(fd)
        return fd
