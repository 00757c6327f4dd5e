"""Runs mpi4py's own test/main.py, and leaves each test's outcome in OUTCOMES.RANK.

Usage: mpi4py_suite.py SOURCE OUTCOMES [ARGUMENTS OF main.py]
"""

import json
import runpy
import sys
import unittest
from pathlib import Path

from handshake import pause_at
from mpi4py import MPI


class Result(unittest.TextTestResult):
    def startTestRun(self):
        self.outcomes = {}

    def startTest(self, test):
        super().startTest(test)
        self.outcomes[test.id()] = "passed"

    def stopTestRun(self):
        kinds = {"skipped": self.skipped, "failed": self.failures, "error": self.errors}
        for outcome, tests in kinds.items():
            self.outcomes |= {test.id(): outcome for test, _ in tests}
        Path(f"{outcomes}.{MPI.COMM_WORLD.rank}").write_text(json.dumps(self.outcomes))


_, source, outcomes, *arguments = sys.argv
unittest.TextTestRunner.resultclass = Result
sys.argv = [f"{source}/test/main.py", "--no-builddir", *arguments]
sys.path.insert(0, f"{source}/test")
sys.dont_write_bytecode = True
pause_at("ready")
runpy.run_path(sys.argv[0], run_name="__main__")
