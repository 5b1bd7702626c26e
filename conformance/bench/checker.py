"""The model checker: beside Spin, and on the deep tier."""

import json
import re
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from measure import MIB, RUNS, BenchError, Run, Sheet, timed

Bounds = dict[str, int]
# Those of the model `six-joins`.
LARGE: Bounds = {"members": 4, "joins": 2, "crashes": 1}
# Those of the model `crashes`.
SMALL: Bounds = {"members": 4, "joins": 1, "crashes": 2}


def against_spin(tagring: str, sheet: Sheet) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pan = build(LARGE, Path(folder))
        turns = [
            (timed(*pan), *(check(tagring, LARGE, n, "--no-rules") for n in (1, 2)))
            for _ in range(RUNS)
        ]
    spins, ones, twos = zip(*turns, strict=True)
    states = agreed_count(spins[0], [*ones, *twos])
    sheet.note("States, the same in both", states)

    spin = states / median(figure(r"elapsed time ([\d.]+)", run) for run in spins)
    sheet.note("Spin: states a second", spin)
    for threads, runs, target in ("one thread", ones, 1.5), ("two threads", twos, 3.5):
        ours = states / median(report(run)["search_seconds"] for run in runs)
        sheet.note(f"tagring, {threads}: states a second", ours)
        sheet.at_least("  times Spin's", ours / spin, target)
        whole = states / median(report(run)["seconds"] for run in runs)
        sheet.note("  states a second, with convergence", whole)
    with_rules = report(check(tagring, LARGE, 2))["search_seconds"]
    sheet.note("With the rules, two threads: states a second", states / with_rules)

    parts = "actual memory usage for states", "memory used for hash table"
    theirs = sum(figure(rf"([\d.]+)\s+{part}", spins[0]) for part in parts) * MIB / states
    ours = report(ones[0])["store_bytes"] / states
    sheet.note("Spin: bytes a state in its store", theirs)
    sheet.note("tagring: bytes a state in its keys and index", ours)
    sheet.at_most("  times Spin's", ours / theirs, 0.5)
    sheet.note("Spin: resident bytes a state", spins[0].peak_bytes / states)
    sheet.note("tagring: resident bytes a state, with convergence", ones[0].peak_bytes / states)


def counts(tagring: str, sheet: Sheet) -> None:
    """Times nothing, so that CI can hold the Promela model to the machine."""
    with tempfile.TemporaryDirectory() as folder:
        spin = timed(*build(SMALL, Path(folder)))
    sheet.note("States, the same in both", agreed_count(spin, [check(tagring, SMALL, 2)]))


def deep(tagring: str, sheet: Sheet) -> None:
    run = timed(tagring, "check", "--tier", "deep", "--json")
    models = json.loads(run.output)["models"]
    for model in models:
        sheet.note(f"{model['name']}: states", model["states"], f"in {model['seconds']:.1f} s")
    sheet.at_least("States in all", sum(model["states"] for model in models), 100_000_000)
    sheet.at_most("Minutes", run.seconds / 60, 30)
    sheet.at_most("Peak resident GiB", run.peak_bytes / MIB / 1024, 8)


def build(bounds: Bounds, folder: Path) -> list[str]:
    """The command of an exact search for safety, with the options that make Spin fastest at it."""
    model = str(Path(__file__).with_name("ring.pml").resolve())
    timed("spin", *(f"-D{name.upper()}={n}" for name, n in bounds.items()), "-a", model, cwd=folder)
    options = ["-O2", "-w", "-DSAFETY", "-DNOREDUCE", "-DNOFAIR", "-DNOBOUNDCHECK"]
    timed("cc", *options, "-o", "pan", "pan.c", cwd=folder)
    return [str(folder / "pan"), "-n", "-w24", "-m10000"]


def check(tagring: str, bounds: Bounds, threads: int, *flags: str) -> Run:
    options = [f"--{name}={count}" for name, count in bounds.items()]
    return timed(tagring, "check", "joins", *options, *flags, f"--threads={threads}", "--json")


def agreed_count(spin: Run, ours: list[Run]) -> int:
    if "errors: 0" not in spin.output or "max search depth too small" in spin.output:
        raise BenchError(f"Spin did not pass the whole model:\n{spin.output}")
    # Spin has one state before it chooses the members.
    states = int(figure(r"(\d+) states, stored", spin)) - 1
    if (counted := {report(run)["states"] for run in ours}) != {states}:
        raise BenchError(f"ring.pml has {states} states, and the machine has {counted}")
    return states


def report(run: Run) -> Any:
    return json.loads(run.output)["models"][0]


def figure(pattern: str, run: Run) -> float:
    if not (found := re.search(pattern, run.output)):
        raise BenchError(f"Spin printed nothing like {pattern}:\n{run.output}")
    return float(found[1])
