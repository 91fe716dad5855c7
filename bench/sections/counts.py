"""Whether a trace counts each block as often as callgrind does."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import probing, workloads
from bench.errors import BenchError
from bench.fuzzers import WINZE_COMMAND
from bench.markdown import table
from bench.settings import Settings
from tests import callgrind
from winze.binary.elf import Elf

# Expat seeds its hash tables by chance, unless the program gives it a salt. Python does, if told to.
_EXPAT = "import pyexpat; pyexpat.ParserCreate(namespace_separator=' ').Parse(open('small.xml').read(), True)"
COMMANDS = {
    "libjpeg": ["/usr/bin/djpeg", "-outfile", "/dev/null", "small.jpg"],
    "libexpat": ["/usr/bin/python3.11", "-c", _EXPAT],
}


def measure(settings: Settings) -> str:
    rows = [[library, *(f"{each:,}" for each in compare(library))] for library in COMMANDS]
    return (
        "Each count of a block of `.text` in `winze trace`, against callgrind on its first instruction.\n\n"
        + table(["library", "blocks", "that ran", "visits", "counts that differ"], rows)
    )


def compare(library: str) -> tuple[int, int, int, int]:
    command = COMMANDS[library]
    with TemporaryDirectory() as scratch:
        options = ["-o", scratch, "--lib", library, "--only", library]
        if (traced := probing.timed([WINZE_COMMAND, "trace", *options, "--", *command])).status:
            raise BenchError(f"tracing {library}: {traced.errors.decode(errors='replace')}")
        blocks = json.loads(Path(scratch, "trace.json").read_text())["blocks"]
        where = {"cwd": workloads.folder(), "env": probing.ENVIRONMENT, "stdin": subprocess.DEVNULL}
        profile = callgrind.instruction_counts(command, Path(scratch, "profile"), **where)
    (path,) = (path for path in profile if path.name.startswith(f"{library}.so"))
    # Callgrind credits .init and .fini, the first and last code of a library, to no module.
    start, end = max(Elf(path).code_ranges, key=lambda each: each[1] - each[0])
    blocks = [block for block in blocks if start <= block["address"] < end]
    counts = [block["count"] for block in blocks]
    differing = sum(block["count"] != profile[path][block["address"]] for block in blocks)
    return len(blocks), sum(map(bool, counts)), sum(counts), differing
