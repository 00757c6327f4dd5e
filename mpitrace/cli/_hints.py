"""What to say to a command line that is nearly right."""

import os
import shutil

import click


def unknown_verb(word: str, verbs: list[str]) -> str:
    from difflib import get_close_matches

    cause = f"No such command {word!r}."
    if word == "help":
        return f"{cause} Did you mean `mpitrace --help`?"
    if word.isdecimal():
        return f"{cause} To trace that process: mpitrace attach --pid {word}"
    near = [verb for verb in verbs if word and verb.startswith(word)]
    if near := near or get_close_matches(word.lower(), verbs, n=1, cutoff=0.7):
        return f"{cause} Did you mean {' or '.join(f'`{verb}`' for verb in near)}?"
    if shutil.which(word):
        return f"{cause} To profile a job from its start: mpitrace run -- COMMAND"
    return cause


def check_bare_target(verb: click.Command, args: list[str], parent: click.Context) -> None:
    """Refuses `attach 1234`, and `diagnose 1234` unless there is such a file."""
    name, *rest = args
    own = rest[: rest.index("--")] if "--" in rest else rest
    if not any(map(_is_number, own)) or all(each.name != "pids" for each in verb.params):
        return
    ctx = click.Context(verb, parent, name)
    try:
        values, loose, _ = verb.make_parser(ctx).parse_args(own)
    except click.UsageError:
        return
    for argument in (each for each in verb.params if isinstance(each, click.Argument)):
        given = values.get(argument.name or "")
        loose = [*given, *loose] if isinstance(given, tuple) else loose
    if loose and _is_number(word := loose[0]) and not os.path.exists(word):
        process = f"--pid {word} for a process, or " if word.isdecimal() else ""
        ctx.fail(f"Say what {word} is: give {process}--job {word} for a job.")


def _is_number(word: str) -> bool:
    """A PID, a job id, or a launch such as 4812.0."""
    return word.replace(".", "", 1).isdecimal()
