"""Spells the mark of a lower bound so that the terminal can show it."""

import locale
import sys

from mpitrace.output.wording import AT_LEAST

ASCII_AT_LEAST = ">="


def for_terminal(text: str) -> str:
    """Apply it before laying the text out, since the ASCII mark is wider."""
    if AT_LEAST not in text:
        return text
    # In the C locale Python writes UTF-8, which the locale says that the terminal cannot show.
    encodings = locale.nl_langinfo(locale.CODESET), getattr(sys.stdout, "encoding", None) or "utf-8"
    is_utf8 = all(name.lower().replace("-", "") == "utf8" for name in encodings)
    return text if is_utf8 else text.replace(AT_LEAST, ASCII_AT_LEAST)
