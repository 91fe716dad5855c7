"""A target: a program with its arguments, and the limits that it runs under."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from winze.probes.choice import Choice
from winze.run.confine.limits import Limits

INPUT_MARK = "@@"
OUTPUT_MARK = "@out@"
MAX_INPUT_BYTES = 1 << 20


@dataclass(frozen=True)
class Target:
    program: Path  # absolute
    command: tuple[str, ...]  # as the user gave it, with its marks
    extension: str = ""  # of the input file, with its dot
    timeout_ms: int = 1000
    limits: Limits = field(default_factory=Limits)
    choice: Choice = field(default_factory=Choice)
    libraries: tuple[str, ...] = ()  # to load before the first run, where the program would open them later
    skips_prelude: bool = True  # else every run starts at main, and has all its edges
    may_reject: bool = False  # a harness that returns -1 keeps the input out of the corpus
    max_bytes: int = MAX_INPUT_BYTES
    crash_status: int | None = None  # an exit status that counts as a crash
    input_file: Path | None = None  # where the program looks for its input, if not in the scratch folder
    fork_server: bool = False  # it reports its own coverage through AFL's protocol, and gets no probes

    @property
    def reads_stdin(self) -> bool:
        return not self.input_file and not any(INPUT_MARK in argument for argument in self.command[1:])

    def built_as(self, program: Path) -> "Target":
        """The same command for another build, which has its own libraries and functions."""
        command = (str(program), *self.command[1:])
        return replace(
            self, program=program, command=command, choice=Choice(), libraries=(), fork_server=False
        )

    def arguments(self, input_file: Path, output_file: Path) -> list[str]:
        return [self.command[0]] + [
            argument.replace(OUTPUT_MARK, str(output_file)).replace(INPUT_MARK, str(input_file))
            for argument in self.command[1:]
        ]
