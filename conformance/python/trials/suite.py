"""Runs `tagring test`, and reads its JSON."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable
from typing import Any

from variants import TrialError

Check = dict[str, Any]
"""A case, scenario or vector, as `--json` gives it."""

# Any other verdict means that the runner rejected the node.
ACCEPTED = {"pass", "warn", "unsupported", "skipped"}


class NoRun(TrialError):
    """The runner printed no report, as when the adapter does not answer `hello`."""


class Suite:
    def __init__(self, tagring: str) -> None:
        self.tagring = tagring
        self.checks: list[Check] = self.test("--list")["cases"]

    def citing(self, names: Iterable[str]) -> list[Check]:
        """The checks that cite a requirement (`RING-2`) or a family of them (`RING`)."""
        wanted = set(names)
        return [
            check
            for check in self.checks
            if any(wanted & {cited, cited.split("-")[0]} for cited in check["requirements"])
        ]

    def run(self, adapter: str, checks: list[Check], *options: str) -> list[Check]:
        """The results of these checks."""
        if not checks:
            return []
        ids = [check["id"] for check in checks]
        report = self.test("--adapter", adapter, *options, "--filter", *ids)
        return [*report["vectors"]["results"], *report["cases"]]

    def test(self, *options: str) -> Any:
        command = [self.tagring, "test", "--json", *options]
        try:
            done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
            return json.loads(done.stdout)
        except OSError as error:
            raise TrialError(f"cannot run {self.tagring}: {error}") from error
        except ValueError as error:
            raise NoRun(f"{self.tagring} printed no report: {done.stderr.strip()}") from error


def rejected(results: list[Check]) -> list[Check]:
    return [result for result in results if result["verdict"] not in ACCEPTED]


def describe(result: Check) -> str:
    failure = result.get("failure", {})
    seen = {key: failure[key] for key in ("requirement", "expected", "came") if key in failure}
    return f"{result['id']}: {result['verdict']} {json.dumps(seen or result.get('reason'))[:600]}"


def tally(results: list[Check]) -> str:
    counts = Counter(result["verdict"] for result in results)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "No check"
