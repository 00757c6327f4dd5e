"""Saving and loading profiles."""

import codecs
import dataclasses
import gzip
import json
import os
import stat
import sys
from pathlib import Path

import pytest

from mpitrace.errors import ProfileError
from mpitrace.output.file import check_writable, save
from mpitrace.output.notes import sentence
from mpitrace.output.show import FORMATS, show_profile
from mpitrace.profile import (
    ending,
    file,
    inspection,
    limits,
    model,
    operations,
    surroundings,
    values,
)
from mpitrace.profile.file import load
from mpitrace.profile.model import FunctionStats
from mpitrace.profile.packed_paths import PackedPaths
from mpitrace.profile.values import Location
from support.paths import ROOT
from support.processes import run
from support.profiles import awkward_profile, contains, profile, rank, realistic_profile
from support.requirements import require_root

# Written by hand. The files of a real release are in released/.
SAMPLE = Path(__file__).with_name("every-field.json")
MINIMAL = """{"format_version": 1, "jobs": [{"job_id": "7", "launch": "7.0", "size": 4, "ranks": [
  {"rank": 3, "host": "n01", "pid": 20, "backend": "bpf", "state": "running",
   "observed_seconds": 10, "mpi_seconds": 2.5, "unobserved_seconds": 0.0,
   "functions": {"MPI_Send": {"calls": 1201, "seconds": 0.4, "calls_exact": true,
                              "seconds_exact": true, "bytes_sent": 9608}}}]}]}"""
SAVE = (
    "import sys; from mpitrace.profile.file import load; from mpitrace.output.file import save; "
    ""
    "save(load([sys.argv[1]]), sys.argv[2])"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.json"


def test_the_sample_opens_and_keeps_every_field(path):
    loaded = load([SAMPLE])
    died = loaded.jobs[0].ranks[1]
    assert died.state == "died"
    assert died.current_call.location == Location("solver", 4700, "exchange", "src/halo.c", 88)
    save(loaded, path)
    assert contains(json.loads(path.read_text()), json.loads(SAMPLE.read_text()))


def filled_fields(value):
    """(class, field) for each field at or below `value` that has more than its default."""
    if isinstance(value, dict | tuple | PackedPaths):
        for item in value.values() if isinstance(value, dict) else value:
            yield from filled_fields(item)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if getattr(value, field.name) not in (field.default, None, {}):
                yield type(value), field.name
                yield from filled_fields(getattr(value, field.name))


def test_the_sample_fills_every_field_and_the_manual_names_it():
    """For a new field, add a rank to the sample. Never change what it already holds."""
    modules = surroundings, model, ending, values, inspection, operations
    defined = (each for module in modules for each in vars(module).values() if callable(each))
    # Of a note, a file has only the code and the sentence.
    classes = (
        each for each in defined if dataclasses.is_dataclass(each) and each is not model.Note
    )
    every = {(each, field.name) for each in classes for field in dataclasses.fields(each)}
    assert every - set(filled_fields(load([SAMPLE]))) == set()
    manual = (ROOT / "docs/profile-format.md").read_text()
    assert {name for _, name in every if f"`{name}`" not in manual} == set()


@pytest.mark.parametrize("format", FORMATS)
def test_the_sample_is_shown_in_every_format(format, capsys):
    show_profile(load([SAMPLE]), format)
    assert "MPI_Isend" in capsys.readouterr().out


@pytest.mark.parametrize(
    "data",
    [
        MINIMAL.encode(),
        codecs.BOM_UTF8 + b"\r\n" + MINIMAL.replace("\n", "\r\n").encode(),
        MINIMAL.replace('{"', '{"future": [{"x": 1}], "')
        .replace('"functions": {"future": [{"x": 1}], ', '"functions": {')
        .encode(),
        json.dumps(json.loads(MINIMAL), sort_keys=True, indent="\t").encode(),
        MINIMAL.replace("1201", "1201.0").replace("2.5", '"2.5"').encode(),
    ],
    ids=["minimal", "from-windows", "unknown-fields", "reformatted", "respelled"],
)
def test_a_document_needs_only_the_basic_fields(path, data):
    path.write_bytes(data)
    functions = {"MPI_Send": FunctionStats(1201, 0.4, bytes_sent=9608)}
    assert load([path]) == profile(rank(3, pid=20, functions=functions), launch="7.0", size=4)


def test_totals_only_drops_nothing_that_text_or_csv_shows(path, capsys):
    save(realistic_profile(3), path)
    whole, totals = load([path]), load([path], totals_only=True)
    assert not totals.jobs[0].ranks[0].history
    for format in ("text", "csv"):
        show_profile(whole, format)
        expected = capsys.readouterr().out
        show_profile(totals, format)
        assert capsys.readouterr().out == expected


def test_a_large_file_is_decoded_from_the_disk_with_the_same_result(path, monkeypatch):
    save(realistic_profile(3), path)
    monkeypatch.setattr(file, "_LARGE_BYTES", 0)
    assert load([path]) == realistic_profile(3)


def test_a_large_file_that_is_overwritten_meanwhile_is_refused(path, monkeypatch):
    def overwrite(*_):
        path.write_text(MINIMAL)

    save(realistic_profile(30), path)
    monkeypatch.setattr(file, "_LARGE_BYTES", 0)
    monkeypatch.setattr(file.limits, "check_function_count", overwrite)
    with pytest.raises(ProfileError, match="changed while it was being read"):
        load([path])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (MINIMAL[:200], "truncated"),
        (MINIMAL + MINIMAL, "trailing characters"),
        (b"\x7fELF\x02", "not an mpitrace profile"),
        (b"[1, 2]", "not an mpitrace profile"),
        (MINIMAL.encode("utf-16-le"), "UTF-8"),
        (gzip.compress(MINIMAL.encode())[:-9], "damaged gzip"),
        ('{"name": "package"}', "no valid format_version"),
        ('{"jobs": 3, "format_version": 2}', "newer mpitrace"),
        (MINIMAL.replace('version": 1', 'version": 2'), "newer mpitrace"),
        ('{"format_version": 1, "verdict": "hung"}', "missing required field `jobs`"),
        (MINIMAL.replace("1201", '"many"'), "got `str` - at `$.jobs[0].ranks[0].functions"),
        (MINIMAL.replace("1201", "-7"), ">= 0"),
        (MINIMAL.replace("2.5", "-2.5"), "ranks[0].mpi_seconds"),
        (MINIMAL.replace("2.5", "1e999"), "ranks[0].mpi_seconds"),
        (MINIMAL.replace("1201", "7.5"), "Expected `int"),
        (MINIMAL.replace("2.5", '"nan"'), "ranks[0].mpi_seconds"),
        (MINIMAL.replace("2.5", "NaN"), "malformed"),
        (MINIMAL.replace('"running"', '"asleep"'), "'asleep'"),
        (MINIMAL.replace('"pid": 20, ', ""), "field `pid` - at `$.jobs[0].ranks[0]`"),
        (MINIMAL.replace('"calls"', '"histogram": [[64, 1]], "calls"'), "<= 63"),
        ('{"x": ' + "[" * 100_000, "is damaged"),
    ],
    ids=lambda value: value[:24] if len(value) < 60 else "",
)
def test_a_bad_file_is_named_with_the_cause(path, data, cause):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    with pytest.raises(ProfileError) as refusal:
        load([path])
    assert str(path) in refusal.value.cause
    assert cause in refusal.value.cause


def test_an_endless_device_is_refused_by_its_first_bytes():
    with pytest.raises(ProfileError, match="not an mpitrace profile"):
        load(["/dev/zero"])


def test_a_wrong_path_is_an_error_even_beside_a_good_file(tmp_path):
    with pytest.raises(ProfileError, match="No such file"):
        load([SAMPLE, tmp_path / "absent"])
    with pytest.raises(ProfileError, match="holds no profile"):
        load([tmp_path])


def test_too_many_ranks_are_refused_before_any_is_read(path):
    ranks = [{}] * (limits.MAX_RANKS + 1)
    job = {"job_id": "1", "launch": "1", "size": None, "ranks": ranks}
    path.write_text(json.dumps({"format_version": 1, "jobs": [job]}))
    with pytest.raises(ProfileError, match="limit of 100,000 ranks"):
        load([SAMPLE, path])


def test_the_limit_on_ranks_spans_files_but_not_copies(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RANKS", 2)
    for name, number in (("a", 0), ("b", 1), ("copy", 1)):
        save(profile(rank(number)), tmp_path / f"{name}.json")
    assert len(load([tmp_path]).jobs[0].ranks) == 2
    save(profile(rank(2)), tmp_path / "c.json")
    with pytest.raises(ProfileError, match="limit of 2 ranks"):
        load([tmp_path])


def test_the_limit_on_functions(path):
    functions = {f"MPI_F{n}": FunctionStats(1, 0.0) for n in range(limits.MAX_FUNCTIONS)}
    save(profile(rank(functions=functions)), path)
    assert len(load([path]).jobs[0].ranks[0].functions) == 4096
    save(profile(rank(functions={**functions, "MPI_More": FunctionStats(1, 0.0)})), path)
    with pytest.raises(ProfileError, match="limit of 4,096 functions"):
        load([path])


def test_the_limit_on_size(path):
    path.write_text(MINIMAL + " " * 100_000)
    os.truncate(path, limits.MAX_FILE_BYTES + 1)
    with pytest.raises(ProfileError, match="limit of 8 GiB"):
        load([path])


def test_one_damaged_file_does_not_lose_the_others(tmp_path):
    for number in range(3):
        save(profile(rank(number), size=3), tmp_path / f"{number}.json")
    os.truncate(tmp_path / "1.json", 150)
    os.mkfifo(tmp_path / "fifo.json")
    (tmp_path / "._0.json").write_bytes(b"\0\5")
    (tmp_path / "slurm.out").write_text("hello")
    loaded = load([tmp_path])
    assert [each.rank for each in loaded.jobs[0].ranks] == [0, 2]
    [warning] = map(sentence, loaded.warnings)
    assert "1.json" in warning
    assert "truncated" in warning


def test_text_that_is_not_utf8_is_saved_and_read(path):
    save(awkward_profile(), path)
    assert path.read_bytes().isascii()
    assert load([path]).jobs[0].ranks[0].command.endswith("\x1b[2J\x9b[red]?")
    path.write_bytes(MINIMAL.encode().replace(b"n01", b"n\xff"))
    assert load([path]).jobs[0].ranks[0].host == "n\ufffd"


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path):
    require_root()
    save(realistic_profile(8), tmp_path / "large.json")
    (tmp_path / "disk").mkdir()
    script = """mount -t tmpfs -o size=16k none disk && echo earlier > disk/job.json
        "$0" -c "$1" large.json disk/job.json; ls -A disk; cat disk/job.json"""
    result = run(["unshare", "--mount", "sh", "-c", script, sys.executable, SAVE], cwd=tmp_path)
    assert "cannot write disk/job.json: No space left on device" in result.stderr
    assert result.stdout == "job.json\nearlier\n"


def test_saving_again_keeps_a_link_and_a_private_mode(path):
    path.touch(0o600)
    link = path.with_name("latest.json")
    link.symlink_to(path)
    save(profile(rank()), link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert load([path]) == profile(rank())


def test_another_users_link_is_not_followed(path):
    require_root()
    path.write_text("precious")
    link = path.with_name("link.json")
    link.symlink_to(path)
    os.lchown(link, 65534, 65534)
    for write in (check_writable, lambda at: save(profile(), at)):
        with pytest.raises(ProfileError, match="another user's symbolic link"):
            write(link)
    assert path.read_text() == "precious"


def test_root_follows_no_users_link_to_a_folder_and_waits_on_no_users_fifo(tmp_path, monkeypatch):
    require_root()
    (tmp_path / "precious").mkdir()
    (tmp_path / "link").symlink_to("precious")
    os.mkfifo(tmp_path / "fifo")
    for name in ("link", "fifo"):
        os.lchown(tmp_path / name, 65534, 65534)
    with pytest.raises(ProfileError, match="link is another user's symbolic link"):
        save(profile(), tmp_path / "link/job.json")
    with pytest.raises(ProfileError, match="another user's FIFO"):
        save(profile(), tmp_path / "fifo")
    assert not list((tmp_path / "precious").iterdir())
    monkeypatch.setenv("SUDO_UID", "65534")
    save(profile(), tmp_path / "link/job.json")
    assert (tmp_path / "precious/job.json").exists()


def test_root_reads_no_profile_through_a_link_in_a_users_folder(tmp_path):
    require_root()
    save(profile(rank(0)), tmp_path / "own.json")
    (tmp_path / "others.json").symlink_to(SAMPLE)
    os.lchown(tmp_path / "others.json", 65534, 65534)
    loaded = load([tmp_path])
    assert len(list(loaded.each_rank())) == 1
    assert "another user's symbolic link" in sentence(loaded.warnings[0])


def test_a_fifo_is_written_and_not_replaced(path, start):
    os.mkfifo(path)
    check_writable(path)
    reader = start(["cat", path])
    save(profile(rank()), path)
    assert json.loads(reader.wait().stdout)["jobs"][0]["launch"] == "4812.0"
    assert path.is_fifo()


def test_a_redirected_stdout_is_appended_to(path):
    script = '{ echo before; "$0" -c "$1" "$2" /dev/stdout; } >> "$3"; echo after >> "$3"'
    run(["sh", "-c", script, sys.executable, SAVE, SAMPLE, path])
    first, *document, last = path.read_text().splitlines()
    assert (first, last) == ("before", "after")
    assert json.loads("".join(document))["format_version"] == 1


def test_check_writable_fails_early_and_leaves_nothing(tmp_path):
    check_writable(tmp_path / "job.json")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ProfileError, match="No such file"):
        check_writable(tmp_path / "absent/job.json")
    with pytest.raises(ProfileError, match="Is a directory"):
        check_writable(tmp_path)
