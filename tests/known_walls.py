"""The small programs of programs/walls: each has one wall, whose line and cause are marked in its source."""

import ast
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SOURCES = sorted((Path(__file__).parent / "programs/walls").glob("*.c*"))
BUILDS = [(compiler, level) for compiler in ("gcc", "clang") for level in ("-O0", "-O2")]


@dataclass(frozen=True)
class KnownWall:
    source: Path
    command: list[str]
    corpus: Path
    cause: str
    lines: list[int]

    def is_named_by(self, walls):
        """The wall that hides most must be the marked one."""
        wall = max(walls, key=lambda each: each["behind"], default=None)
        return (
            bool(wall)
            and wall["file"] == str(self.source)
            and (wall["line"] in self.lines and wall["cause"] == self.cause)
        )

    def is_passed_by(self, path):
        """As the program itself says, with no probes."""
        command = [str(path) if word == "@@" else word for word in self.command]
        if "LLVMFuzzer" in self.source.read_text():
            command.append(str(path))
        return (
            b"behind"
            in subprocess.run(command, input=Path(path).read_bytes(), capture_output=True, timeout=20).stdout
        )


def build_known_wall(source, folder, compiler, *flags):
    text = source.read_text()
    folder.mkdir(parents=True, exist_ok=True)
    program, corpus = folder / source.stem, folder / f"{source.stem}-corpus"
    corpus.mkdir(exist_ok=True)
    for number, data in enumerate(ast.literal_eval(re.search(r"// corpus: (.*)", text)[1])):
        (corpus / str(number)).write_bytes(data)
    if source.suffix == ".cc":
        compiler = {"gcc": "g++", "clang": "clang++"}[compiler]
    command = [compiler]
    if "LLVMFuzzer" in text:
        command = [
            "env",
            f"WINZE_CC={compiler}",
            Path(sys.executable).with_name("winze-cc"),
            "-fsanitize=fuzzer",
        ]
    subprocess.run([*command, "-g", "-w", *flags, source, "-o", program], check=True)
    arguments = re.search(r"// arguments: (.*)|$", text)[1] or ""
    marked = [
        number for number, line in enumerate(text.splitlines(), 1) if re.search(r"// (wall: \w+|or)$", line)
    ]
    return KnownWall(
        source, [str(program), *arguments.split()], corpus, re.search(r"// wall: (\w+)", text)[1], marked
    )
