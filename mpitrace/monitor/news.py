"""The files through which the nodes of a `run --hang-timeout` talk. See native/saver/news.h."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mpitrace.capture.recorder import shm
from mpitrace.monitor.run_folder import RunFolder

_SUFFIX = ".news"
_MOST_BYTES = 128
# Savers write this often in a timeout, but spare a shared file system where that is long.
_NEWS_IN_A_TIMEOUT, _SHORTEST_INTERVAL, _LONGEST_INTERVAL = 10, 0.25, 10.0
# News is stale after so many intervals, and this long for a saver that is busy saving.
_STALE_INTERVALS, _STALE_SECONDS = 3, 2.0


class News(NamedTuple):
    serial: int
    still_ms: int
    looks: int
    answer: int
    running_ranks: int


def news_interval(timeout: float) -> float:
    return min(max(timeout / _NEWS_IN_A_TIMEOUT, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)


def parse_news(text: bytes) -> News | None:
    words = text.split()
    is_whole = text.endswith(b"\n") and len(words) == len(News._fields)
    return News(*map(int, words)) if is_whole and all(map(bytes.isdigit, words)) else None


def _read(path: Path) -> bytes:
    with contextlib.suppress(OSError), open(shm.open_regular(path), "rb") as file:
        return file.read(_MOST_BYTES)
    return b""


class Notice:
    """A file for all nodes that holds a random number. One from before a requeue does not count."""

    def __init__(self, folder: RunFolder, suffix: str) -> None:
        self._paths = [each / f".{shm.file_stem(folder.run)}{suffix}" for each in folder.choices]
        self._before = set(map(_read, self._paths))

    def is_posted(self) -> bool:
        return any(text and text not in self._before for text in map(_read, self._paths))

    def post(self) -> int:
        number = 1 + int.from_bytes(os.urandom(7), "little")
        for path in self._paths:
            # A node that cannot read it gives no answer, and nothing is then ended.
            with contextlib.suppress(OSError):
                draft = path.with_name(f"{path.name}.{number}")
                try:
                    with draft.open("x") as file:
                        file.write(f"{number}\n")
                    draft.replace(path)
                finally:
                    shm.remove(draft)
        return number

    def withdraw(self) -> None:
        for path in self._paths:
            shm.remove(path)


@dataclass(slots=True)
class _Heard:
    news: News | None
    # By this process's own monotonic clock.
    first_at: float
    changed_at: float


class Nodes:
    """The news of each saver, by the name that its files share. It is fresh while it changes."""

    def __init__(self, folder: RunFolder, timeout: float) -> None:
        self._folder = folder
        self._stale_seconds = _STALE_INTERVALS * news_interval(timeout) + _STALE_SECONDS
        self._heard: dict[str, _Heard] = {}

    def first_fresh(self) -> str | None:
        """By name. It reads no more files than it must."""
        return next((name for name, news in self._each() if news), None)

    def fresh(self) -> dict[str, News]:
        """Empty if a node has fallen silent beside the others.

        One that did so before any of them was heard belongs to an earlier launch that was killed.
        """
        every = dict(self._each())
        fresh = {name: news for name, news in every.items() if news}
        began_at = min((self._heard[name].first_at for name in fresh), default=0.0)
        silent = (self._heard[name] for name in every.keys() - fresh.keys())
        return {} if any(each.changed_at > began_at for each in silent) else fresh

    def names(self) -> set[str]:
        """Of all that have news, fresh or not."""
        return set(self._paths())

    def _paths(self) -> dict[str, Path]:
        prefix, found = f".{shm.file_stem(self._folder.run)}.", {}
        for folder in self._folder.choices:
            with contextlib.suppress(OSError):
                for name in os.listdir(folder):
                    if name.startswith(prefix) and name.endswith(_SUFFIX):
                        found[name[1:].removesuffix(_SUFFIX)] = folder / name
        return found

    def _each(self) -> Iterator[tuple[str, News | None]]:
        now = time.monotonic()
        for name, path in sorted(self._paths().items()):
            news = parse_news(_read(path))
            heard = self._heard.setdefault(name, _Heard(news, now, now))
            if news and news != heard.news:
                heard.news, heard.changed_at = news, now
            yield name, heard.news if now - heard.changed_at < self._stale_seconds else None
