"""Runs the suite on a seeded sample of mechanical mutants, and reports the raw kill rate.

Each result is appended to the log at once. The same command resumes, or extends the sample.

Example: python3 conformance/python/trials/sample.py --tagring target/debug/tagring \\
             --seed 3 --count 200 --log sample-3.jsonl
"""

import argparse
import json
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from hashlib import sha256
from pathlib import Path
from typing import Any

from edits import FILES, Edit, all_edits
from reach import reach
from suite import Check, NoRun, Suite, describe
from variants import SOURCE, TrialError, adapter_with, compiled_node, entries

# The requirements to try first for a file. This saves time; a survivor meets every check that can see it.
NEAREST = {
    "agenda": "REPAIR SPLIT",
    "blocks": "SEC",
    "confirm": "SIG ID NET REC",
    "disk": "API STORE HIST",
    "exchange": "ROSTER",
    "holder": "STORE HIST SPLIT",
    "levels": "BAL",
    "link": "SIG ID NET REC",
    "load": "BAL",
    "local_api": "API",
    "lookup": "LOOK",
    "member": "RING BAL",
    "moves": "BAL",
    "node": "MSG SIG ID",
    "outbox": "PUB SUB SPLIT FAIR",
    "placement": "PLACE STORE",
    "reader": "HIST SPLIT",
    "receipts": "STORE RELAY PUB",
    "relay": "RELAY",
    "repair": "REPAIR",
    "ring": "RING LOOK",
    "room": "FAIR",
    "roster": "ROSTER",
    "shards": "SPLIT",
    "shelf": "REC",
    "splits": "SPLIT",
    "statements": "ROSTER STORE",
    "subscriber": "SUB API",
    "view": "ROSTER",
    "watch": "REPAIR",
    "traffic": "BAL",
    "transport": "MSG",
}
HASTY = ("--timeout", "20", "--jobs", "1")
PATIENT = ("--timeout", "60", "--jobs", "1")
# How many batches make the short run.
EARLY = 2
OUTCOMES = {"fail": "failed", "warn": "warned"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tagring", required=True, help="the tagring binary")
    parser.add_argument("--seed", type=int, default=1, help="picks the sample")
    parser.add_argument("--count", type=int, default=200, help="the size of the sample")
    parser.add_argument("--log", type=Path, required=True, help="the results, as JSON lines")
    parser.add_argument("--jobs", type=int, default=4, help="mutants at a time")
    options = parser.parse_args()

    edits = all_edits()
    if not 1 <= options.count <= len(edits):
        raise TrialError(f"--count must be 1 to {len(edits)}")
    if options.jobs < 1:
        raise TrialError("--jobs must be at least 1")
    random.Random(options.seed).shuffle(edits)
    sample = edits[: options.count]
    suite = Suite(options.tagring)
    compiled_node()  # Before the threads, which would copy it half-written.
    source = sha256(b"".join((SOURCE / file).read_bytes() for file in FILES)).hexdigest()
    done = resume(options.log, {"source": source, "checks": len(suite.checks)})
    left = [edit for edit in sample if edit.name not in done]
    seen = reach(suite, left, options.jobs) if left else {}
    plans = {edit: batches(suite, edit, seen[edit]) for edit in left}
    with ThreadPoolExecutor(options.jobs) as pool:
        # Most mutants die early, so the long runs wait until all have had a short one.
        for part in slice(EARLY), slice(EARLY, None):
            runs = {pool.submit(try_edit, suite, edit, plans[edit][part]): edit for edit in left}
            for run in as_completed(runs):
                edit, result = runs[run], run.result() | {"reach": len(seen[runs[run]])}
                if result["outcome"] == "survived" and part.stop and plans[edit][EARLY:]:
                    print(edit.name, "is alive so far", file=sys.stderr)
                    continue
                left.remove(edit)
                done[edit.name] = result
                append(options.log, result)
                print(edit.name, result["outcome"], result["by"] or "", file=sys.stderr)
    results = [done[edit.name] for edit in sample]
    control(suite, {result["by"] for result in results})
    report(results, len(edits), options.seed)


def resume(log: Path, header: dict[str, object]) -> dict[str, Any]:
    if not log.exists() or not log.stat().st_size:
        append(log, header)
    try:
        first, *results = (
            json.loads(line) for line in log.read_bytes().splitlines() if line.strip()
        )
    except ValueError as error:
        raise TrialError(f"{log} is not JSON lines: {error}") from error
    if first != header:
        raise TrialError(f"{log} is of another version of the node, or of other options")
    return {result["name"]: result for result in results}


def append(log: Path, value: object) -> None:
    with log.open("a", encoding="utf-8") as file:
        print(json.dumps(value), file=file)


def batches(suite: Suite, edit: Edit, seen: set[str]) -> list[list[Check]]:
    """The checks that can see the edit: vectors, ever more cases, then scenarios."""
    vectors, cases, scenarios = (
        [check for check in suite.checks if check["id"] in seen and check["kind"] == kind]
        for kind in ("vector", "case", "scenario")
    )
    near = {check["id"] for check in suite.citing(NEAREST.get(Path(edit.file).stem, "").split())}
    # Neighbouring cases are alike, so a shuffled batch is likelier to hold a killer.
    random.Random(edit.name).shuffle(cases)
    cases.sort(key=lambda check: check["id"] not in near)
    parts = [vectors + cases[:8], cases[8:40], cases[40:160], cases[160:] + scenarios]
    return [part for part in parts if part]


def try_edit(suite: Suite, edit: Edit, plan: list[list[Check]]) -> dict[str, object]:
    text, diff = edit.apply()
    began = time.monotonic()
    with adapter_with({edit.file: text}) as adapter:
        try:
            killer = next(filter(None, (find_killer(suite, adapter, part) for part in plan)), None)
            outcome = OUTCOMES.get(killer["verdict"], "crashed") if killer else "survived"
        except NoRun:
            killer, outcome = None, "crashed"
    by, seconds = killer and killer["id"], round(time.monotonic() - began)
    return {"name": edit.name, "outcome": outcome, "by": by, "seconds": seconds, "diff": diff}


def find_killer(suite: Suite, adapter: str, checks: list[Check]) -> Check | None:
    """A check that rejects the mutant again with far more time: a busy machine kills nothing."""
    while failures := objections(results := suite.run(adapter, checks, "--fail-fast", *HASTY)):
        if again := objections(suite.run(adapter, failures[:1], *PATIENT)):
            return again[0]
        over = {r["id"] for r in results if r["verdict"] != "skipped" and r not in failures[1:]}
        checks = [check for check in checks if check["id"] not in over]
    return None


def objections(results: list[Check]) -> list[Check]:
    """A warning counts, since it is all that a broken SHOULD can earn."""
    return [r for r in results if r["verdict"] not in ("pass", "skipped", "unsupported")]


def control(suite: Suite, killers: set[str]) -> None:
    checks = [check for check in suite.checks if check["id"] in killers]
    with adapter_with({}) as adapter:
        if failures := objections(suite.run(adapter, checks, *PATIENT)):
            raise TrialError(f"the unchanged node does not pass {describe(failures[0])}")


def report(results: list[dict[str, Any]], population: int, seed: int) -> None:
    labels = {entry["name"]: entry for entry in entries("survivor") if entry["seed"] == seed}
    equivalent = 0
    for result in results:
        if result["outcome"] == "survived":
            label = labels.get(result["name"], {"sort": "unsorted", "reason": "not in the list"})
            equivalent += label["sort"] == "equivalent"
            print(f"SURVIVED {result['name']}, {label['sort']}: {label['reason']}")
            print(result["diff"], end="\n\n")
    counts = Counter(result["outcome"] for result in results)
    killed = len(results) - counts["survived"]
    print(
        f"{killed} of {len(results)} killed ({killed / len(results):.1%}), out of {population} "
        f"possible edits: {counts['failed']} failed a check, {counts['warned']} were warned, "
        f"{counts['crashed']} crashed or hung"
    )
    print(f"{killed} of {len(results) - equivalent} that survivors.toml does not call equivalent")


if __name__ == "__main__":
    try:
        main()
    except (TrialError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
