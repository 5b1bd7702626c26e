"""Timing commands, and holding figures to their targets."""

import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
# Each figure of a short benchmark is the median of this many runs, in turn with its peer's.
RUNS = 3

Costs = dict[str, float]


class BenchError(Exception):
    """The run went wrong, so it has no figure."""


@dataclass
class Run:
    output: str
    seconds: float
    peak_bytes: int


def timed(*command: str, cwd: Path | None = None) -> Run:
    # A child of this process would report at least this process's memory.
    with tempfile.NamedTemporaryFile() as peak:
        measured, began = (
            ["time", "--format=%M", f"--output={peak.name}", *command],
            time.monotonic(),
        )
        done = subprocess.run(
            measured, cwd=cwd, stdout=subprocess.PIPE, encoding="utf-8", check=False
        )
        if done.returncode:
            raise BenchError(f"{' '.join(command)} failed: {done.stdout[-2000:]}")
        return Run(done.stdout, time.monotonic() - began, 1024 * int(peak.read()))


class Sheet:
    def __init__(self, scale: float = 1) -> None:
        self.missed, self.scale = 0, scale

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def tenfold(self, size: int) -> tuple[int, int]:
        return self.scaled(size), 10 * self.scaled(size)

    def growth(self, sizes: tuple[int, int], unit: str, costs: list[Costs]) -> None:
        """Ten times the input may cost twelve times as much."""
        small, large = costs
        for name in small:
            self.note(f"{name}, {sizes[0]:,} {unit}", small[name])
            self.note(f"{name}, {sizes[1]:,} {unit}", large[name])
            self.at_most("  ratio", large[name] / small[name], 12)

    def note(self, what: str, value: float, remark: str = "") -> None:
        figure = f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"
        print(f"{what:62}{figure:>14}  {remark}".rstrip(), flush=True)

    def at_least(self, what: str, value: float, target: float) -> None:
        self.judge(what, value, f"at least {target:,}", value >= target)

    def at_most(self, what: str, value: float, target: float) -> None:
        self.judge(what, value, f"at most {target:,}", value <= target)

    def judge(self, what: str, value: float, target: str, holds: bool) -> None:
        self.missed += not holds
        self.note(what, value, f"{'ok' if holds else 'MISSED'}: {target}")
