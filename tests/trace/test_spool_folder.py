"""Root may trace in a user's folder, where that user can replace the folder of the spools."""

import shutil

import pytest

from mpitrace.trace.spool_folder import SpoolFolder
from support.requirements import require_root

SPOOL = "0123456789abcdef"
SEGMENT = f"{SPOOL}.0.spool"


@pytest.mark.parametrize("swap", ["link", "foreign folder"])
def test_a_folder_in_its_place_is_neither_read_nor_written(swap, tmp_path):
    folder = SpoolFolder(tmp_path / "spools")
    folder.create()
    folder.path.rmdir()
    other = tmp_path / "other" if swap == "link" else folder.path
    other.mkdir()
    (other / SEGMENT).write_text("planted")
    if swap == "link":
        folder.path.symlink_to(other)
    else:
        require_root()
        shutil.chown(other, "nobody")

    assert folder.listing() == {}
    with pytest.raises(OSError):
        folder.read_segment(SPOOL, 0, 0, 7)
    folder.stop()
    folder.remove_segment(SPOOL, 0)
    folder.remove()
    assert [path.name for path in other.iterdir()] == [SEGMENT]


def test_only_the_files_of_a_trace_are_removed(tmp_path):
    for name in (SEGMENT, f"{SPOOL}.done", "stop", "results"):
        (tmp_path / name).touch()
    SpoolFolder(tmp_path).remove()
    assert [path.name for path in tmp_path.iterdir()] == ["results"]
