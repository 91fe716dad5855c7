"""The small programs of programs/walls: each has one wall, whose line and cause are marked in its source."""

import ast
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from winze.run.target import Target
from winze.walls.breaking import break_walls
from winze.walls.kit import Kit
from winze.walls.study import find_walls
from winze.walls.subjects import from_corpus

SOURCES = sorted((Path(__file__).parent / "programs/walls").glob("*.c*"))
BUILDS = [(compiler, level) for compiler in ("gcc", "clang") for level in ("-O0", "-O2")]


class Silent:
    def notice(self, text):
        pass

    def progress(self, step, done, total):
        pass


def subject_of(corpus, *command):
    return from_corpus(corpus, Target(Path(command[0]), tuple(map(str, command))))


def study(*subjects, with_std=False):
    return find_walls(subjects, Silent(), with_std=with_std, with_unreached=True)


@dataclass(frozen=True)
class KnownWall:
    source: Path
    command: list[str]
    corpus: Path
    cause: str
    lines: list[int]

    def judged(self, kit):
        """Whether the wall that hides most is the marked one, and its fix if the first guess was one."""
        subject = subject_of(self.corpus, *self.command)
        findings = study(subject)
        if not findings.walls:
            return False, None
        top = max(findings.walls, key=lambda each: each.behind)
        at = top.location
        is_named = at.file == str(self.source) and at.line in self.lines and top.cause == self.cause
        break_walls([subject], findings, Kit(kit, []), Silent(), 0, 0)
        return is_named, top.fix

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
