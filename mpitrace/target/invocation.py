"""What a profile keeps of a rank's command line and environment."""

import re
from collections.abc import Iterator
from functools import cache

from mpitrace.bundle import bundle_root
from mpitrace.profile.invocation import Invocation
from mpitrace.target.identity import Environment, launcher_of

# In characters. The recorder keeps enough bytes for both, whatever the text.
_LONGEST_COMMAND_LINE = 1000
_LONGEST_VALUE = 100
_HIDDEN = "***"
_SECRET = (
    r"(?:pass(?:word|wd|phrase)|secret|token|credentials?"
    r"|(?:api|access|private|secret|licen[cs]e|auth)[-_]?key)"
)
_SECRET_OPTION = re.compile(rf"-[\w.-]*{_SECRET}", re.I)
# What follows `token=` or `Bearer `, and the password of a URL.
_SECRET_VALUE = re.compile(rf"({_SECRET}=|\bBearer ).+|(://[^/:@]*:)[^/]+(?=@)", re.I | re.S)


def invocation_of(
    command_line: str, environment: Environment, control_port: str | None
) -> Invocation:
    """`command_line` is as in /proc, with a zero after each argument."""
    text = command_line.rstrip("\0")
    # Secrets are hidden first, since the cut might take what tells one.
    kept = "\0".join(_without_secrets(text[: 2 * _LONGEST_COMMAND_LINE].split("\0")))
    if len(text) > _LONGEST_COMMAND_LINE:
        kept = kept[:_LONGEST_COMMAND_LINE] + "..."
    variables = {name: _cut(environment[name]) for name in _names() if name in environment}
    arguments = tuple(kept.split("\0")) if kept else ()
    return Invocation(arguments, variables, launcher_of(environment, control_port))


@cache
def _names() -> list[str]:
    listing = (bundle_root() / "share/record/speed_variables.def").read_text()
    return re.findall(r'^"(.+)",$', listing, re.MULTILINE)


def _cut(value: str) -> str:
    return value if len(value) <= _LONGEST_VALUE else value[:_LONGEST_VALUE] + "..."


def _without_secrets(arguments: list[str]) -> Iterator[str]:
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if _SECRET_OPTION.fullmatch(before):
            yield _HIDDEN
        else:
            yield _SECRET_VALUE.sub(rf"\1\2{_HIDDEN}", argument)
