"""Which ranks the agent traces."""

import pwd
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from mpitrace.target.identity import Environment
from mpitrace.target.process import RankProcess, user_name

OPT_OUT_VARIABLE = "MPITRACE_OPT_OUT"

_NO = ("", "0", "no", "false", "off")


@dataclass(frozen=True, slots=True)
class Selection:
    """Each field holds shell patterns. An empty `users` or `commands` stands for all."""

    users: Sequence[str] = ()
    exclude_users: Sequence[str] = ()
    commands: Sequence[str] = ()
    exclude_commands: Sequence[str] = ()
    allow_opt_out: bool = True

    def accepts(self, process: RankProcess, environment: Environment) -> bool:
        if self.allow_opt_out and environment.get(OPT_OUT_VARIABLE, "").strip().lower() not in _NO:
            return False
        user = (user_name(process.uid), str(process.uid))
        return _passes(user, self.users, self.exclude_users) and _passes(
            (process.command,), self.commands, self.exclude_commands
        )

    def unknown_users(self) -> Iterator[str]:
        """Plain names that no account has, which are likely to be mistyped."""
        for name in (*self.users, *self.exclude_users):
            if not name.isdecimal() and not re.search(r"[*?[]", name):
                try:
                    pwd.getpwnam(name)
                except (KeyError, ValueError):
                    yield name


def _passes(names: Sequence[str], included: Sequence[str], excluded: Sequence[str]) -> bool:
    def match(patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

    return (not included or match(included)) and not match(excluded)
