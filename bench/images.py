"""Ask Debian's own djpeg whether an input is an image, whichever fuzzer made it."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.campaign import CORES
from bench.fuzzers import MEMORY_CAP_MB
from bench.targets import STOCK_DJPEG

SECONDS_PER_INPUT = 5
BLOCK_BYTES = 1 << 16
PNM_HEADER = re.compile(rb"(P[56])\n([1-9]\d*) ([1-9]\d*)\n255\n")
CHANNELS = {b"P5": 1, b"P6": 3}


@dataclass(frozen=True)
class Verdict:
    wrote_image: bool
    exited_cleanly: bool


def judge(path: Path) -> Verdict:
    """Run on the core that the fuzzer does not have, and count the pixels: they can be gigabytes."""
    command = [
        *("taskset", "-c", str(CORES[0])),
        *("prlimit", f"--as={MEMORY_CAP_MB << 20}"),
        *("timeout", str(SECONDS_PER_INPUT)),
        *(str(STOCK_DJPEG), str(path)),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as djpeg:
        assert djpeg.stdout
        start = djpeg.stdout.read(BLOCK_BYTES)
        size = len(start)
        while block := djpeg.stdout.read(BLOCK_BYTES):
            size += len(block)
    return Verdict(wrote_image=size == complete_size(start), exited_cleanly=djpeg.returncode == 0)


def complete_size(start: bytes) -> int | None:
    header = PNM_HEADER.match(start)
    return header.end() + CHANNELS[header[1]] * int(header[2]) * int(header[3]) if header else None
