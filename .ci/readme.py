"""Runs the commands that the README shows, as they stand there.

Usage: readme.py HEADING [PROGRAM], for the commands under that heading, or those of one program.
A `cargo` command runs in the checkout, and any other in an empty folder.
"""

import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The Python node stands in for the reader's. All checks would take it too long, so it gets the
# vectors and a sample from every family: the IDs that end in one letter, and each tenth walk.
ADAPTER = (
    "'./my-adapter'",
    "'python3 conformance/python/adapter.py' --filter 'vector/*' '*e' 'scenario/walk-??0'",
)
# The commands that run until they are stopped, and what each says once it is ready.
LASTING = {"tagring cluster": "have settled", "tagring subscribe": "subscribed to"}


def commands(heading: str) -> list[str]:
    sections = re.split(
        r"^#+ ", (ROOT / "README.md").read_text(encoding="utf-8"), flags=re.MULTILINE
    )
    (section,) = (text for text in sections if text.startswith(f"{heading}\n"))
    blocks = re.findall(r"^```sh\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
    return "".join(blocks).replace(*ADAPTER).splitlines()


def expect(process: subprocess.Popen[str], text: str) -> None:
    assert process.stdout
    for line in process.stdout:
        print(line, end="", flush=True)
        if text in line:
            return
    sys.exit(f"the command ended without printing {text!r}")


def main(heading: str, program: str = "") -> None:
    if not (lines := [line for line in commands(heading) if line.startswith(program)]):
        sys.exit(f"the README has no commands under {heading!r}")
    with ExitStack() as stack:
        empty, promised = stack.enter_context(tempfile.TemporaryDirectory()), []
        for line in lines:
            print(f"\n$ {line}", flush=True)
            if line.startswith("cargo "):
                subprocess.run(line, shell=True, cwd=ROOT, check=True)
                continue
            process = subprocess.Popen(
                f"exec timeout 120 {line}",
                shell=True,
                cwd=empty,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            promised += [(process, text) for text in re.findall(r"# .*prints? +(.+)", line)]
            if ready := LASTING.get(" ".join(line.split()[:2])):
                expect(process, ready)
            elif process.wait():
                sys.exit(process.communicate()[0])
        for process, text in promised:
            expect(process, text)


if __name__ == "__main__":
    main(*sys.argv[1:])
