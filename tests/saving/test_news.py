"""Which nodes `run --hang-timeout` takes to be heard from."""

import pytest

from mpitrace.capture.recorder import shm
from mpitrace.launch.plan import Plan
from mpitrace.monitor import news
from mpitrace.monitor.run_folder import RunFolder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return RunFolder(Plan("abc", None, 1, ""), tmp_path)


@pytest.fixture
def hear(folder, monkeypatch):
    """hear(at, *nodes) has those nodes write, and gives all that count as fresh."""
    nodes, stem = news.Nodes(folder, timeout=10), shm.file_stem("abc")

    def hear(at, *writers):
        monkeypatch.setattr(news.time, "monotonic", lambda: at)
        for name in writers:
            (folder.path / f".{stem}.{name}.news").write_text(f"{at} 99000 1 0 4\n")
        return sorted(name.rpartition(".")[2] for name in nodes.fresh())

    return hear


def test_one_silent_node_silences_all_until_it_is_back(hear):
    assert hear(0, "a", "b") == hear(1, "a", "b") == hear(4, "a") == ["a", "b"]
    assert hear(7, "a") == hear(900, "a") == []
    assert hear(901, "a", "b") == ["a", "b"]


def test_a_launch_that_was_killed_earlier_does_not_count(hear):
    assert hear(0, "old") == hear(1, "old") == ["old"]
    assert hear(60, "new") == hear(61, "new") == ["new"]


def test_an_order_from_before_a_requeue_does_not_count(folder):
    news.Notice(folder, ".end").post()
    order = news.Notice(folder, ".end")
    assert not order.is_posted()
    news.Notice(folder, ".end").post()
    assert order.is_posted()


def test_half_written_news_is_none():
    whole = b"7 12000 1 4711 128\n"
    assert news.parse_news(whole) == (7, 12000, 1, 4711, 128)
    assert not any(news.parse_news(whole[:length]) for length in range(len(whole)))
