"""`--output` replaces an earlier result, and nothing else."""

import gzip
import json
import sys

import pytest

from mpitrace.output.file import save
from mpitrace.profile.file import load
from mpitrace.profile.model import Profile
from support.mpis import OPENMPI4
from support.profiles import profile, rank
from support.programs import barriers

SOURCE = "int main(void) { return 0; }\n"


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("attach --pid 1", SOURCE),
        ("attach --pid 1", '{"format_version": 1, "resources": []}'),
        ("diagnose --pid 1", SOURCE),
        ("diagnose -- touch started", '{"name": "package"}'),
        ("trace --pid 1", SOURCE),
        ("trace -- touch started", '{"traceEvents":[\n{"ph":"X"}]}'),
        ("trace -- touch started", '{"format_version":1,"warnings":[],"jobs":[]}'),
    ],
)
def test_anothers_file_is_refused_before_the_work_starts(
    mpitrace, pid_namespace, workdir, arguments, text
):
    (workdir / "precious").write_text(text)
    verb, *rest = arguments.split()
    result = mpitrace(verb, "--output", "precious", *rest, status=1, prefix=pid_namespace.prefix)
    assert "will not overwrite precious" in result.error()
    assert (workdir / "precious").read_text() == text
    assert not (workdir / "started").exists()


def test_the_agent_leaves_anothers_textfile_alone(mpitrace, pid_namespace, workdir):
    (workdir / "backup.prom").write_text("backup_ok 1\n")
    arguments = ["agent", "--spool", "off", "--textfile", "backup.prom"]
    assert "will not" in mpitrace(*arguments, status=1, prefix=pid_namespace.prefix).error()
    assert (workdir / "backup.prom").read_text() == "backup_ok 1\n"


def test_an_earlier_profile_is_replaced_but_not_by_nothing(mpitrace, workdir):
    new, output = workdir / "new.json", workdir / "out.json"
    save(profile(rank(1)), new)
    text = new.read_text().replace("1001", "7")
    reformatted = json.dumps(json.loads(text), sort_keys=True, indent=1)
    for earlier in (b"", text[:99].encode(), gzip.compress(reformatted.encode())):
        output.write_bytes(earlier)
        mpitrace("diagnose", new, "--output", output)
        assert load([output]) == profile(rank(1))

    save(Profile(()), new)
    assert "left as it was" in mpitrace("diagnose", new, "--output", output, status=1).error()
    assert load([output]) == profile(rank(1))


def test_an_earlier_trace_is_replaced_in_either_form(launch, workdir):
    for format, opening in (("json", '{"traceEvents"'), ("text", "ENTERED"), ("json", "{")):
        trace = [sys.executable, "-m", "mpitrace", "trace", "--output", "t", "--format", format]
        job = launch(OPENMPI4, barriers(OPENMPI4), 3, ranks=1, prefix=[*trace, "--"])
        job.wait_at("ready")
        job.advance_to("done")
        job.finish()
        assert (workdir / "t").read_text().startswith(opening)
