"""Whole commands: the simulator, the conformance suite, and the first build."""

import json
from pathlib import Path
from statistics import median

from cluster import scratch
from measure import MIB, RUNS, Sheet, timed

HOSTS = 1000, 10_000
ROOT = Path(__file__).parents[2]


def simulator(tagring: str, sheet: Sheet) -> None:
    command = tagring, "sim", "lookups", "--failed=0.1"
    turns = [[timed(*command, f"--hosts={hosts}") for hosts in HOSTS] for _ in range(RUNS)]
    seconds = [median(run.seconds for run in runs) for runs in zip(*turns, strict=True)]
    memory = [run.peak_bytes / MIB for run in turns[0]]
    for name, figures, target in ("Seconds", seconds, 15), ("Peak resident MiB", memory, 12):
        for hosts, figure in zip(HOSTS, figures, strict=True):
            sheet.note(f"{name}, {hosts:,} hosts", figure)
        sheet.at_most("  ratio", figures[1] / figures[0], target)


def suite(tagring: str, sheet: Sheet) -> None:
    run = timed(tagring, "test", "--json")
    report = json.loads(run.output)
    checks = len(report["cases"]) + len(report["vectors"]["results"])
    sheet.at_most(f"Seconds for {checks:,} checks", run.seconds, 60)
    sheet.at_most("Milliseconds a check", 1000 * run.seconds / checks, 4.7)


def faults(tagring: str, sheet: Sheet) -> None:
    seeds = range(1, 6)
    runs = (timed(tagring, "sim", "faults", "--hosts=50", f"--seed={seed}") for seed in seeds)
    sheet.at_most("Seconds for one seed", median(run.seconds for run in runs), 0.5)


def first_command(_: str, sheet: Sheet) -> None:
    """Builds a program of its own, from the crates that cargo has downloaded."""
    with scratch() as target:
        command = "env", f"CARGO_TARGET_DIR={target}", "cargo", "--offline", "--quiet", "suite"
        compiling, testing = (timed(*command, *more, cwd=ROOT).seconds for more in (["--help"], []))
    sheet.note("Seconds of compiling", compiling)
    sheet.note("Seconds of the suite", testing)
    sheet.at_most("  together", compiling + testing, 240)
