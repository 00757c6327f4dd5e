"""The profile's way to `--output`: now and then while the job is traced, and at the end."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mpitrace.errors import ProfileError
from mpitrace.monitor.autosave import Autosaver
from mpitrace.output.file import check_replaceable, is_stream, save_or_divert
from mpitrace.profile.model import Profile
from mpitrace.profile.notes import Note


class OutputFile(Autosaver):
    """Refuses a path at once that it could not or should not write. With None, it does nothing."""

    def __init__(self, path: Path | None) -> None:
        super().__init__(self._save_unfinished)
        if path:
            check_replaceable(path)
        self._path = path
        # A pipe or a device gets one document.
        self._saves_early = path is not None and not is_stream(path)
        self._failure: ProfileError | None = None

    def start(self, latest: Callable[[], Profile]) -> bool:
        return self._saves_early and super().start(latest)

    def finish(self, profile: Profile) -> None:
        """A failure is kept for `check`, so that the report is shown first."""
        self.close()
        try:
            self._save(profile)
        except ProfileError as error:
            self._failure = error

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def _save_unfinished(self, profile: Profile) -> None:
        if _has_figures(profile):
            self._save(replace(profile, warnings=(*profile.warnings, Note("saved_early"))))

    def _save(self, profile: Profile) -> None:
        if not self._path:
            return
        if self._saves_early and not _has_figures(profile) and _has_content(self._path):
            raise ProfileError(
                f"there are no figures to save, so {self._path} is left as it was.",
                "Trace a job while it runs, or give a profile that has ranks.",
            )
        save_or_divert(profile, self._path)


def _has_figures(profile: Profile) -> bool:
    ranks = (rank for _, rank in profile.each_rank())
    return any(rank.observed_seconds or rank.functions or rank.inspection for rank in ranks)


def _has_content(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except OSError:
        return False
