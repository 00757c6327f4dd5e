"""The folder in which all the nodes of a `mpitrace run` leave their profiles and tables."""

import contextlib
import errno
import os
import tempfile
from pathlib import Path

from mpitrace.capture.recorder import shm
from mpitrace.launch.plan import Plan
from mpitrace.output.streams import tell


class RunFolder:
    """Makes the folder, or else the spare one. Having neither does not stop the job."""

    def __init__(self, plan: Plan, path: Path | None) -> None:
        self.run = plan.name
        self.path = path or Path(plan.default_folder)
        # If the current folder has been removed, `make` will fail too.
        with contextlib.suppress(FileNotFoundError):
            self.path = self.path.absolute()
        # The ranks' savers come to the same name.
        self.spare = shm.saved_jobs_folder() / f"run-{plan.name}"
        self.exists, self.is_new = True, False
        try:
            self.is_new = self.make(self.path)
            return
        except OSError as error:
            cause = f"cannot write to {self.path}: {error.strerror}."
        try:
            self.is_new, self.path = self.make(self.spare), self.spare
            outcome = f"The profile will be in {self.path}"
        except OSError:
            self.exists = False
            outcome = "The profile will be a temporary file, and cover this node alone."
        if plan.is_first:
            tell(f"Warning: {cause} {outcome}")

    @property
    def choices(self) -> list[Path]:
        return list(dict.fromkeys((self.path, self.spare)))

    def saved_tables(self) -> list[Path]:
        return [path for folder in self.choices for path in shm.saved_tables(folder, self.run)]

    def profiles(self) -> list[Path]:
        """Those that this run's collectors have saved."""
        found: list[Path] = []
        for folder in self.choices:
            with contextlib.suppress(OSError):
                found += folder.glob(f"*-{self.run[:8]}-*.json")
        return found

    def evidence(self) -> list[Path]:
        return [path for folder in self.choices for path in shm.evidence_in(folder, self.run)]

    def make(self, folder: Path) -> bool:
        """Returns whether it had to be created. Raises OSError unless files can be made in it."""
        is_new = not folder.exists()
        if folder == self.spare:
            # Under sudo, HOME may be a user's, who could not use or remove what root made there.
            nearest = next(filter(Path.exists, folder.parents), folder)
            if not folder.is_absolute() or (os.geteuid() == 0 and nearest.stat().st_uid != 0):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder, prefix=".").close()
        return is_new
