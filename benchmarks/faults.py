"""How often the verdict names the rank at which a fault was planted. Run it as root.

Seeds are taken in order until enough programs have hung, on Open MPI and MPICH by turns. Each
that hangs under `run` is started again untraced, and examined once it has hung.
"""

import argparse
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import Scorecard

from support.faults.generate import generate
from support.faults.trial import try_program
from support.mpis import DEBIAN_MPIS

# The share of hangs in which each way may miss the faulty rank.
MODES = {"run": 5, "late": 20}


def attempt(program, mode, keep):
    mpi = DEBIAN_MPIS[program.seed % len(DEBIAN_MPIS)]
    stem = keep and keep / f"{mode}-{program.seed}-{program.fault}-rank{program.rank}"
    profile = stem and stem.with_suffix(".json")
    trial = try_program(program, mpi, under_run=mode == "run", profile=profile)
    if trial:
        first = next(iter(trial.verdict["findings"]), {})
        said = [trial.verdict["verdict"], *map(first.get, ("kind", "culprits", "confidence"))]
        mark = "UNJUST" if trial.is_unjust else "right" if trial.is_right else "-"
        print(f"{mark:6} {mode:4} {mpi}, {program}:", *said, flush=True)
    if stem and trial:
        stem.with_suffix(".c").write_text(f"/* {mpi}, {program} */ {program.source}")
    elif profile:
        profile.unlink(missing_ok=True)
    return trial


def hanging_trials(options):
    trials = {mode: [] for mode in options.modes}
    seeds, lock = itertools.count(options.first_seed), threading.Lock()

    def work(_):
        while min(map(len, trials.values())) < options.programs:
            with lock:
                program = generate(next(seeds))
            for mode, found in trials.items():
                if not (trial := attempt(program, mode, options.keep)):
                    break
                found.append(trial)

    with ThreadPoolExecutor(options.at_once) as pool:
        list(pool.map(work, range(options.at_once)))
    return trials


def paused_trials(options):
    def work(seed):
        mode = options.modes[seed // 2 % len(options.modes)]
        return attempt(generate(seed, correct=True), mode, options.keep)

    with ThreadPoolExecutor(options.at_once) as pool:
        return list(pool.map(work, range(options.first_seed, options.first_seed + options.correct)))


def score(card, mode, trials):
    missed = [trial.program for trial in trials if not trial.is_right]
    label = f"{mode}, {len(trials)} hangs:"
    card.show(f"{label} faulty rank missed", 100 * len(missed) / len(trials), "%", MODES[mode])
    card.show(f"{label} innocent rank alone", sum(each.is_unjust for each in trials), at_most=0)
    print("  missed:", dict(Counter(f"{each.pattern} {each.fault}" for each in missed)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=200, help="how many must hang")
    parser.add_argument("--correct", type=int, default=56, help="how many get a pause instead")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--at-once", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for each program and its profile")
    arguments = parser.parse_args()
    hanging, paused = hanging_trials(arguments), paused_trials(arguments)
    scorecard = Scorecard()
    for name, results in hanging.items():
        if results:
            score(scorecard, name, results)
    hung = sum(trial.cause is not None for trial in paused)
    scorecard.show(f"{len(paused)} correct programs with a pause: called hung", hung, at_most=0)
    scorecard.exit()
