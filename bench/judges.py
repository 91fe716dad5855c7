"""What other programs than winze make of an input. Each judge returns the names of the results that it is."""

import io
import re
import subprocess
import warnings
from html.parser import HTMLParser
from pathlib import Path

import tree_sitter
import tree_sitter_bash
from PIL import Image

from bench import images
from bench.campaign import CORES

FRAME = re.compile(rb"Start Of Frame 0x(..):.*components=(\d+)")
FILE_KINDS = {
    "ELF": rb"ELF (32|64)-bit",
    "boot sector": rb"boot sector",
    "Atari 68k executable": rb"Atari.*68[Kk].*executable",
    "with BOM": rb"with BOM",
}
SHELL_FORMS = {
    "if_statement": "if",
    "for_statement": "for",
    "case_statement": "case",
    "function_definition": "function",
}
ELEMENTS = """
a abbr acronym address applet b bdo big blockquote button caption center cite code colgroup dd del dfn dir
div dl dt em fieldset font form frameset h1 h2 h3 h4 h5 h6 i iframe ins kbd label legend li map menu
noframes noscript object ol optgroup option p pre q s samp script select small span strike strong style sub
sup table tbody td textarea tfoot th thead title tr tt u ul var
"""
SHELL = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def run(*command: object) -> subprocess.CompletedProcess[bytes]:
    limits = ("taskset", "-c", CORES[0], "prlimit", f"--as={1 << 31}", "timeout", images.SECONDS_PER_INPUT)
    return subprocess.run([*map(str, (*limits, *command))], stdin=subprocess.DEVNULL, capture_output=True)


def jpeg(path: Path) -> set[str]:
    verdict = images.judge(path)
    if not verdict.wrote_image:
        return set()
    said = run("djpeg", "-verbose", "-outfile", "/dev/null", path).stderr
    marker, components = FRAME.findall(said)[0]
    results = {
        "exit status 0": verdict.exited_cleanly,
        "progressive": marker in (b"c2", b"ca"),
        "arithmetic": marker in (b"c9", b"ca"),
        "grey": components == b"1",
        "colour": components == b"3",
    }
    return {name for name, holds in results.items() if holds}


def gif(path: Path) -> set[str]:
    try:
        with (
            warnings.catch_warnings(action="error"),
            Image.open(io.BytesIO(path.read_bytes()), formats=["GIF"]) as image,
        ):
            image.load()
            return {"frame"} if image.width and image.height else set()
    except Exception:  # Pillow has many ways to refuse
        return set()


def png(path: Path) -> set[str]:
    return (
        {"valid"} if run("pngcheck", "-q", path).returncode == 0 and b"IDAT" in path.read_bytes() else set()
    )


def file_kinds(path: Path) -> set[str]:
    said = run("file", "-b", path).stdout
    return {name for name, pattern in FILE_KINDS.items() if re.search(pattern, said)}


def shell_forms(path: Path) -> set[str]:
    pending = [SHELL.parse(path.read_bytes()).root_node]
    if pending[0].has_error:
        return set()
    found = set()
    while pending:
        node = pending.pop()
        found.add(SHELL_FORMS.get(node.type, ""))
        pending += node.children
    found.discard("")
    return found if found and run("bash", "-n", path).returncode == 0 else set()


class Elements(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open: list[tuple[str, bool, bool]] = []  # name, has an attribute, holds a closed element
        self.closed: list[tuple[str, bool, bool]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ELEMENTS.split():
            self.open.append((tag, any(name.isalpha() for name, _ in attrs), False))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)  # in HTML the slash closes nothing

    def handle_endtag(self, tag: str) -> None:
        if tag in (names := [name for name, _, _ in self.open]):
            depth = len(names) - 1 - names[::-1].index(tag)
            self.closed.append(self.open[depth])
            self.open = [(name, attribute, True) for name, attribute, _ in self.open[:depth]]


def html(path: Path) -> set[str]:
    parser = Elements()
    try:
        parser.feed(path.read_text("latin-1"))
    except AssertionError:  # how it refuses a malformed declaration
        return set()
    names, attributes, nestings = zip(*parser.closed, strict=True) if parser.closed else ((), (), ())
    return {"document"} if len(set(names)) >= 4 and any(attributes) and any(nestings) else set()
