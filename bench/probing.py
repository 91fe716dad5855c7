"""Run a workload by itself, or with one kind of probe in all its modules."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import workloads
from bench.errors import BenchError
from bench.workloads import Workload
from tests import probed

# Perl and Python would seed their hash tables by chance.
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "PERL_HASH_SEED": "1", "PYTHONHASHSEED": "1"} | {
    name: os.environ[name] for name in ("HOME", "XDG_CACHE_HOME") if name in os.environ
}


@dataclass(frozen=True)
class Result:
    """Two results are equal if a user could not tell them apart."""

    status: int
    output: bytes
    errors: bytes
    seconds: float = field(compare=False)
    modules: list[Path] = field(compare=False, default_factory=list)  # those in which probes ran


def native(workload: Workload) -> Result:
    return timed(workload.words)


def timed(command: list[str]) -> Result:
    """Output goes to files, since a pipe would make this process part of the work."""
    folder = workloads.folder()
    with open(os.memfd_create("output"), "r+b") as output, open(os.memfd_create("errors"), "r+b") as errors:
        started = time.monotonic()
        status = subprocess.call(
            command, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        seconds = time.monotonic() - started
        output.seek(0), errors.seek(0)
        return Result(status, output.read(), errors.read(), seconds)


def with_probes(workload: Workload, kind: str) -> Result:
    """The seconds are the program's own, from when the runtime has its plans."""
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "result.json")
        ran = timed([sys.executable, probed.__file__, kind, str(file), *workload.words])
        if ran.status:
            raise BenchError(f"{workload.name} with {kind}: {ran.errors.decode(errors='replace')[-2000:]}")
        told = json.loads(file.read_text())
    modules = [Path(path) for path, passed in told["passed"].items() if passed]
    return Result(told["status"], ran.output, ran.errors, told["seconds"], modules)
