"""Runs the node of 0.1: it may fail only what the changelog lists as new or stricter.

Example: python3 conformance/python/trials/earlier.py --tagring target/release/tagring
"""

import argparse
import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from suite import Check, Suite, describe, rejected, tally
from variants import SOURCE, TrialError

ROOT = SOURCE.parents[1]
# The last commit with the specification and the node of 0.1.
COMMIT = "6c64043"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tagring", required=True, help="the tagring binary")
    suite = Suite(parser.parse_args().tagring)
    with TemporaryDirectory(prefix="tagring-trial-") as folder:
        extract(folder)
        adapter = shlex.join([sys.executable, str(Path(folder, "conformance/python/adapter.py"))])
        results = suite.run(adapter, suite.checks)
    failures, listed = rejected(results), tightened()
    for requirement, count in sorted(Counter(map(broken, failures)).items()):
        print(
            f"{requirement:<10} {count:>3}  {'listed' if requirement in listed else 'NOT LISTED'}"
        )
    unlisted = [failure for failure in failures if broken(failure) not in listed]
    print(*map(describe, unlisted), tally(results), sep="\n")
    return 1 if unlisted else 0


def extract(folder: str) -> None:
    archive = ["git", "-C", str(ROOT), "archive", COMMIT, "conformance/python", "spec"]
    try:
        files = subprocess.run(archive, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-xf", "-", "-C", folder], input=files, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise TrialError(f"cannot take {COMMIT} from the repository's history: {error}") from error


def tightened() -> set[str]:
    """The requirements in the changelog's rows `New` and `Stricter`."""
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    rows = re.findall(r"^\| (?:New|Stricter) \|.*", changelog, re.MULTILINE)
    return set(re.findall(r"[A-Z]+-\d+", "\n".join(rows)))


def broken(result: Check) -> str:
    """The requirement that a failure cites. An adapter error has none."""
    return str(result.get("failure", {}).get("requirement") or result["verdict"])


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TrialError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
