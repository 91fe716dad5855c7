"""How often Valgrind saw each instruction run: a second opinion that shares no code with winze."""

import subprocess
from collections import Counter, defaultdict
from pathlib import Path

COMMAND = ("valgrind", "-q", "--tool=callgrind")
_PLAIN_COUNTS = (
    "--dump-instr=yes",
    "--dump-line=no",
    "--compress-pos=no",
    "--compress-strings=no",
    "--skip-plt=no",
)


def instruction_counts(command, output: Path, **options) -> dict[Path, Counter[int]]:
    """By module, and by address in its ELF file. `options` are for subprocess.run."""
    subprocess.run(
        [*COMMAND, *_PLAIN_COUNTS, f"--callgrind-out-file={output}.%p", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **options,
    )
    counts: dict[Path, Counter[int]] = defaultdict(Counter)
    for profile in output.parent.glob(f"{output.name}.*"):
        with profile.open(errors="surrogateescape") as lines:
            for line in lines:
                if line.startswith("ob="):
                    module = counts[Path(line[3:].strip())]
                elif line.startswith("calls="):
                    next(lines)  # the cost of the callee
                elif line.startswith("0x"):
                    address, count = line.split()
                    module[int(address, 16)] += int(count)
        profile.unlink()
    return counts
