"""Measures the suite both ways: it must catch each named mutant, and pass each legal node.

Example: python3 conformance/python/trials/named.py --tagring target/debug/tagring
"""

import argparse
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

from suite import Check, Suite, describe, rejected, tally
from variants import TrialError, Variant, adapter_with, combined, compiled_node, entries, load

MISTAKES = set(range(1, 57))
# A trial mostly waits for its node, so several share a core.
AT_ONCE = 6


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tagring", required=True, help="the tagring binary")
    parser.add_argument("--only", choices=["mutants", "legal"], help="run one half")
    parser.add_argument("--apart", action="store_true", help="try each legal node on its own")
    parser.add_argument("names", nargs="*", default=["*"], help="globs of the variants to run")
    options = parser.parse_args()

    def chosen(variants: list[Variant]) -> list[Variant]:
        return [v for v in variants if any(fnmatch(v.name, glob) for glob in options.names)]

    began = time.monotonic()
    mutants = chosen(load("mutant")) if options.only != "legal" else []
    legal = chosen(load("legal")) if options.only != "mutants" else []
    if not mutants and not legal:
        raise TrialError(f"no variant is named {' or '.join(options.names)}")
    if missing := MISTAKES - {entry.get("mistake") for entry in entries("mutant")}:
        raise TrialError(f"mistakes {sorted(missing)} have no mutant")
    groups: dict[str, list[Variant]] = defaultdict(list)
    for node in legal:
        groups[node.name if options.apart else node.entry["group"]].append(node)

    suite = Suite(options.tagring)
    compiled_node()  # Before the threads, which would copy it half-written.
    with ThreadPoolExecutor(AT_ONCE) as pool:
        # The legal nodes take longest, so they start first.
        passes = pool.map(lambda nodes: try_legal(suite, nodes), groups.values())
        catches = list(filter(None, pool.map(lambda mutant: try_mutant(suite, mutant), mutants)))
        control(suite, catches)
        passed = sum(len(nodes) for nodes, ok in zip(groups.values(), passes) if ok)
    print(
        f"{len(catches)} of {len(mutants)} mutants caught, "
        f"{passed} of {len(legal)} legal nodes passed, {time.monotonic() - began:.0f} s"
    )
    return 0 if (len(catches), passed) == (len(mutants), len(legal)) else 1


def try_mutant(suite: Suite, mutant: Variant) -> Check | None:
    """A check that cites a requirement which the mutant breaks, and fails it."""
    entry = mutant.entry
    checks = suite.citing(entry["breaks"])
    # `first` only saves time: if that check no longer catches the mutant, the others get a turn.
    first = [check for check in checks if check["id"] == entry.get("first")]
    label = f"{mutant.name} ({', '.join(entry['breaks'])})"
    results: list[Check] = []
    with adapter_with(mutant.files) as adapter:
        for batch in first, [check for check in checks if check not in first]:
            results += suite.run(adapter, batch, "--fail-fast", "--jobs", "1")
            # A mutant that breaks only a SHOULD is caught by a warning.
            for result in results:
                if result["verdict"] == entry.get("verdict", "fail"):
                    say(f"caught   {label} by {result['id']}")
                    return result
    say(f"SURVIVED {label}: {entry['what']}. {tally(results)}")
    return None


def control(suite: Suite, catches: list[Check]) -> None:
    """A catch counts only if the unchanged node passes the same check."""
    with adapter_with({}) as adapter:
        failures = [r for r in suite.run(adapter, catches) if r["verdict"] != "pass"]
    if failures:
        raise TrialError(f"the unchanged node does not pass {describe(failures[0])}")


def try_legal(suite: Suite, nodes: list[Variant]) -> bool:
    """Runs every case on one node that has all of these oddities."""
    node = combined(", ".join(node.name for node in nodes), nodes)
    began = time.monotonic()
    with adapter_with(node.files) as adapter:
        cases = [check for check in suite.checks if check["kind"] == "case"]
        # All legal nodes share the cores, and some take a request for each record of a volume case.
        results = suite.run(adapter, cases, "--timeout", "300")
    failures = rejected(results)
    passed = not failures and any(result["verdict"] == "pass" for result in results)
    word = "passed  " if passed else "REJECTED"
    summary = f"{word} {node.name}: {tally(results)}, {time.monotonic() - began:.0f} s"
    say("\n         ".join([summary, *map(describe, failures)]))
    return passed


def say(text: str) -> None:
    """In one write, since trials end at the same time."""
    print(f"{text}\n", end="", flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TrialError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
