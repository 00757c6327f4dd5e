"""Reads a TOML file whose keys are a command's options, as the defaults of those options."""

import difflib
import sys
from pathlib import Path
from typing import Any

import click

from mpitrace.errors import MpitraceError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

AGENT_CONFIG = Path("/etc/mpitrace/agent.toml")
DEFAULT_SPOOL = Path("/var/spool/mpitrace")

# Marks the options that take several values, between commas or in a TOML list.
LIST_METAVAR = "GLOBS"

_MAX_BYTES = 1 << 20


def read_defaults(ctx: click.Context, path: Path) -> dict[str, Any]:
    """Each value is checked here, also one that a flag or a variable goes on to override."""
    options = {each.name: each for each in ctx.command.params if each.name and each.expose_value}
    defaults: dict[str, Any] = {}
    for key, value in read_settings(path).items():
        name = key.replace("-", "_")
        if name not in options:
            raise _unknown_key(path, key, value, list(options))
        if name in defaults:
            raise MpitraceError(f"{path} sets `{name}` twice.", "Remove one of the two.")
        try:
            if isinstance(value, list) and options[name].metavar != LIST_METAVAR:
                raise ValueError("it takes one value, not a list.")
            defaults[name] = _as_text(value)
            options[name].type_cast_value(ctx, defaults[name])
        except (click.BadParameter, ValueError) as error:
            raise MpitraceError(
                f"{path} has a bad value for `{key}`: {error}",
                f"`{ctx.command_path} --help` describes it as --{name.replace('_', '-')}.",
            ) from None
    return defaults


def read_settings(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise MpitraceError(f"{path} is larger than 1 MiB.", "Name the configuration file.")
        document: dict[str, Any] = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise MpitraceError(
            f"cannot read {path}: {error.strerror}.", "Check the path and its permissions."
        ) from None
    except UnicodeDecodeError:
        raise MpitraceError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise MpitraceError(
            f"{path} is not valid TOML: {error}.",
            'Write each setting once, as key = "value", with straight quotes.',
        ) from None
    return document


def _as_text(value: object) -> str:
    """The value as it would be typed after the flag."""
    if isinstance(value, list):
        if any("," in str(item) for item in value):
            raise ValueError("an item of a list holds a comma; put each in quotes of its own.")
        return ",".join(map(_as_text, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    if not isinstance(value, str | int | float):
        raise ValueError("it must be text, a number, true, false or a list.")
    return str(value)


def _unknown_key(path: Path, key: str, value: object, known: list[str]) -> MpitraceError:
    if isinstance(value, dict):
        return MpitraceError(
            f"{path} has an unknown section [{key}].", "Put every key at the top, in no section."
        )
    similar = difflib.get_close_matches(key.lower(), known, n=1)
    remedy = f"Did you mean `{similar[0]}`?" if similar else f"The keys are {', '.join(known)}."
    return MpitraceError(f"{path} has an unknown key `{key}`.", remedy)
