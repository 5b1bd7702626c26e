"""Runs a benchmark beside its peer, and prints each figure with its target.

The exit status is 1 if a target is missed. docs/speed.md has the method.

Example: python3 conformance/bench/run.py --tagring target/release/tagring checker
"""

import argparse
import math
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import backfill
import bridge
import checker
import churn
import commands
import costs
import feeds
import frozen
import relay
import scale
import whole
import year
from measure import BenchError, Sheet

BENCHMARKS: dict[str, Callable[[str, Sheet], None]] = {
    "checker": checker.against_spin,
    "counts": checker.counts,
    "deep": checker.deep,
    "relay": relay.against_opendht,
    "fan-out": relay.fan_out,
    "feeds": feeds.killed_forwarders,
    "storage": scale.storage,
    "simulator": whole.simulator,
    "faults": whole.faults,
    "suite": whole.suite,
    "first-command": whole.first_command,
    "requests": costs.requests,
    "disk": costs.disk,
    "frozen": frozen.until_stored,
    "bridge": bridge.inbox_to_delivery,
    "backfill": backfill.to_a_new_server,
    "year": year.of_a_hot_tag,
    "churn": churn.restart_join_and_crash,
    "commands": commands.with_many_tags,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tagring", type=Path, required=True, help="an optimised tagring binary")
    parser.add_argument("names", nargs="+", choices=BENCHMARKS, type=str.lower)
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="multiplies the sizes of frozen, bridge, backfill, year, churn and commands",
    )
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not 0 < options.scale < math.inf:
        parser.error("--scale must be a number above 0")
    if not options.inside:
        # In these namespaces nothing has a way out, and every process ends with this one.
        apart = [
            "unshare",
            "--map-root-user",
            "--net",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]
        os.execvp(apart[0], [*apart, sys.executable, *sys.argv, "--inside"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    sheet = Sheet(options.scale)
    for name in options.names:
        print(f"== {name}", flush=True)
        BENCHMARKS[name](str(options.tagring.resolve(strict=True)), sheet)
    return int(sheet.missed > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
