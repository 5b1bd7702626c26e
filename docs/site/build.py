"""Builds the specification and the manual into a static site, with mdBook.

Each requirement gets an anchor and a link to its tests. A source file or folder that a page links
to becomes a page too, so the site needs nothing outside itself.

Example: python3 docs/site/build.py --tagring target/release/tagring target/site
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
MARK = ".nojekyll"
"""mdBook writes this file, and empties the folder that it builds into."""
SERVED_AS_THEY_ARE = {".svg", ".png", ".json"}
# Code is matched too, so that nothing in it is taken for a link.
CODE_OR_LINK = re.compile(
    r"^```.*?^```|`[^`\n]*`|\]\((?!https?:|#)([^)#]+)", re.DOTALL | re.MULTILINE
)
TABLE_LINK = re.compile(r"^\| \[[^\]]+\]\(([^)#]+\.md)\)", re.MULTILINE)
REQUIREMENT = re.compile(r"^\*\*([A-Z]+-\d+)\*\*( \(.*?)(?=\n\n|\n?\Z)", re.DOTALL | re.MULTILINE)
KINDS = {"cases": "case", "scenarios": "scenario", "vectors": "vector", "properties": "property"}


class Book:
    def __init__(self, tagring: str, folder: Path) -> None:
        self.tagring, self.folder = tagring, folder
        self.titles: dict[Path, str] = {}
        """By page, which is a path under `folder`."""

    def add(self, source: Path) -> Path:
        """Takes in a file or folder of the repository, with all that it links to."""
        name = source.relative_to(ROOT)
        if source.suffix in SERVED_AS_THEY_ARE:
            self.write(name, source.read_bytes())
            return name
        page = page_of(name)
        if page not in self.titles:
            self.titles[page] = ""
            text = markdown(source)
            if name.parts[0] == "spec":
                text = self.with_tests(name, text)
            self.add_page(page, self.relink(text, source, page))
        return page

    def add_page(self, page: Path, text: str) -> None:
        self.titles[page] = text.partition("\n")[0].removeprefix("# ")
        self.write(page, text.encode())

    def relink(self, text: str, source: Path, page: Path) -> str:
        def replace(found: re.Match[str]) -> str:
            if not found[1]:
                return found[0]
            target = ((source if source.is_dir() else source.parent) / found[1]).resolve()
            return f"]({os.path.relpath(self.add(target), page.parent)}"

        return CODE_OR_LINK.sub(replace, text)

    def with_tests(self, chapter: Path, text: str) -> str:
        """The chapter with anchors, after adding the page that lists its tests."""
        page, sections = Path("tests", chapter.name), []

        def replace(found: re.Match[str]) -> str:
            name, rest = found.groups()
            command = [self.tagring, "explain", name, "--json"]
            tests = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            sections.append(self.section(chapter, tests))
            return (
                f'<a class="requirement" id="{name}" href="#{name}">**{name}**</a>{rest} '
                f'<a class="tests" href="../{page.with_suffix(".html")}#{name.lower()}">'
                f"Tests: {summary(tests)}</a>"
            )

        text = REQUIREMENT.sub(replace, text)
        if sections:
            heading = text.partition("\n")[0]
            how = "`tagring test --filter ID` runs one check, or all of a requirement's."
            self.add_page(page, "\n\n".join([f"{heading}: tests", how, *sections]))
        return text

    def section(self, chapter: Path, tests: Any) -> str:
        def item(kind: str, name: str) -> str:
            if kind == "cases":
                return f"`{name}`"
            if kind == "properties":
                return f"[{name}](../docs/checking.md#properties)"
            folder = ROOT / "vectors" / ("scenarios" if kind == "scenarios" else "")
            file = folder / f"{name.split('/')[1]}.json"
            return f"[`{name}`](../{self.add(file)})" if file.exists() else f"`{name}`"

        parts = [f"## {tests['id']}", f"[The requirement](../{chapter}#{tests['id']})"]
        parts += [f"Part of [a proof](../docs/proofs.md). {claim}" for claim in tests["proofs"]]
        for kind in filter(tests.get, KINDS):
            parts += [f"**{kind.title()}**", "\n".join(f"- {item(kind, n)}" for n in tests[kind])]
        return "\n\n".join(parts)

    def write_contents(self) -> None:
        """In the order of the tables in the README and in the specification's first page.

        Pages that neither table lists come at the end of the manual.
        """
        chapters = [Path("spec/index.md"), *listed(Path("spec/README.md"))]
        manual = [page for page in listed(Path("README.md")) if page not in chapters]
        tests = [page for c in chapters if (page := Path("tests", c.name)) in self.titles]
        rest = sorted(set(self.titles) - {Path("index.md"), *chapters, *manual, *tests})
        manual += [page for page in rest if page.parts[0] != "files"]
        files = [page for page in rest if page not in manual]
        lines = ["# Contents", "[tagring](index.md)"]
        for title, pages in ("Manual", manual), ("Specification", chapters):
            lines += [f"# {title}", "\n".join(f"- [{self.titles[p]}]({p})" for p in pages)]
        lines.append("# Appendices")
        for title, pages in ("Tests of each requirement", tests), ("Linked files", files):
            lines.append(
                f"- [{title}]()\n" + "\n".join(f"  - [{self.titles[p]}]({p})" for p in pages)
            )
        self.write(Path("SUMMARY.md"), "\n\n".join(lines).encode())

    def write(self, name: Path, content: bytes) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)


def page_of(name: Path) -> Path:
    if name.name == "README.md":
        return name.with_name("index.md")
    # A leading dot would hide a folder from some hosts.
    return name if name.suffix == ".md" else Path("files", f"{str(name).lstrip('.')}.md")


def markdown(source: Path) -> str:
    heading = f"# `{source.relative_to(ROOT)}`\n\n"
    if source.is_dir():
        names = sorted(p.name for p in source.iterdir() if not p.name.startswith((".", "__")))
        return heading + "".join(f"- [`{name}`]({name})\n" for name in names)
    text = source.read_text(encoding="utf-8")
    return text if source.suffix == ".md" else f"{heading}````{source.suffix[1:]}\n{text}````\n"


def listed(index: Path) -> list[Path]:
    links = TABLE_LINK.findall((ROOT / index).read_text(encoding="utf-8"))
    return [page_of(index.parent / link) for link in links]


def summary(tests: Any) -> str:
    counts = [(len(tests[many]), one, many) for many, one in KINDS.items() if tests[many]]
    return ", ".join(f"{n} {one if n == 1 else many}" for n, one, many in counts) or "none"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tagring", required=True, help="the tagring binary")
    parser.add_argument("out", type=Path, help="a new or empty folder, or an earlier site")
    options = parser.parse_args()
    if any(options.out.glob("*")) and not all(
        (options.out / name).exists() for name in (MARK, "spec/ring.html")
    ):
        raise FileExistsError(f"{options.out} is neither empty nor an earlier site")
    with tempfile.TemporaryDirectory() as folder:
        for name in "book.toml", "style.css":
            shutil.copy(Path(__file__).with_name(name), folder)
        book = Book(options.tagring, Path(folder, "src"))
        for source in ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md"):
            book.add(source)
        book.write_contents()
        subprocess.run(["mdbook", "build", folder, "--dest-dir", options.out.resolve()], check=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
