"""The public Python names, which `mpitrace` exports. They leave the caller's process as it was."""

import json
import os
from typing import Any, Literal

from mpitrace.analysis import diagnose as analysis
from mpitrace.analysis.finding import Verdict
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.memory import collector_untouched
from mpitrace.output import overview
from mpitrace.output.data_tables import by_column
from mpitrace.output.verdict import verdict_json
from mpitrace.profile import model

TableName = Literal["functions", "ranks", "sites", "paths", "hot", "history", "peers"]


class Profile:
    """One or more saved runs. `load` makes it."""

    def __init__(self, figures: model.Profile) -> None:
        self._figures = figures

    @property
    def warnings(self) -> list[str]:
        """What the profile lacks, such as a file that could not be read."""
        return overview.warnings(self._figures)

    def table(self, name: TableName = "functions") -> dict[str, list[Any]]:
        """The values of `report --table NAME` by column, as `pandas.DataFrame` takes them.

        None is unknown. Raises UnknownTableError.
        """
        return by_column(self._figures, name)

    def __repr__(self) -> str:
        return f"<mpitrace.Profile: {'; '.join(map(overview.job_title, self._figures.jobs))}>"


class _Fields(dict[str, Any]):
    """A JSON object whose fields are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Finding(_Fields):
    kind: str
    launch: str
    culprits: list[int]
    waiting: list[int | None]
    confidence: str
    proof: str | None
    summary: str
    evidence: list[str]
    unknown: list[str]
    advice: str
    wasted_core_seconds: float


class Diagnosis(_Fields):
    """The document of `diagnose --format json`."""

    verdict: Verdict
    # Worst first.
    findings: list[Finding]
    efficiency: dict[str, Any]
    partial: bool
    silent_nodes: list[str]
    jobs: list[dict[str, Any]]


def load(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Profile:
    """Reads and merges files and folders, as `mpitrace report` does. Raises ProfileError."""
    with collector_untouched():
        return Profile(load_with_tables((path, *more)))


def diagnose(profile: Profile) -> Diagnosis:
    """Why the job was stuck, slow or dead, as `mpitrace diagnose` says."""
    if not isinstance(profile, Profile):
        raise TypeError(f"expected what mpitrace.load() returns, not {type(profile).__name__}")
    with collector_untouched():
        fields = json.loads(verdict_json(analysis.diagnose(profile._figures)), object_hook=_Fields)
    return Diagnosis(fields, findings=list(map(Finding, fields["findings"])))
