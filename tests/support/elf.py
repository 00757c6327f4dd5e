"""Writes ELF files that no linker would."""

import struct

_CODE_AT = 4096
# Where a section header has its size and its link, and where each section's header is.
SIZE, LINK = 32, 40
SYMBOLS_HEADER, NAMES_HEADER = 64 + 56 + 64, 64 + 56 + 128


def library(names, code=b"\x55\xc3", defined=True):
    """A file whose dynamic symbols are these functions, each with a copy of `code`."""
    strings, symbols = bytearray(1), bytearray(24)
    for index, name in enumerate(names):
        address = _CODE_AT + index * len(code)
        symbols += struct.pack("<IBBHQQ", len(strings), 0x12, 0, defined, address, len(code))
        strings += name.encode() + b"\0"
    text = code * len(names) + bytes(32)
    symbols_at = _CODE_AT + len(text)
    size = symbols_at + len(symbols) + len(strings)
    head = b"\x7fELF\2\1\1".ljust(16, b"\0")
    head += struct.pack("<HHIQQQI6H", 3, 62, 1, 0, 64, 120, 0, 64, 56, 1, 64, 3, 0)
    head += struct.pack("<II6Q", 1, 5, 0, 0, 0, size, size, 4096)
    head += bytes(64) + _section(11, symbols_at, len(symbols), 2, 24)
    head += _section(3, symbols_at + len(symbols), len(strings), 0, 0)
    return head.ljust(_CODE_AT, b"\0") + text + symbols + strings


def patched(data, offset, value):
    return data[:offset] + struct.pack("<Q", value) + data[offset + 8 :]


def _section(kind, offset, size, link, item_size):
    return struct.pack("<II4QII2Q", 0, kind, 2, offset, offset, size, link, 0, 1, item_size)
