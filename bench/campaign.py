"""One fuzzer's process on chosen cores, and the folder that it fills."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.cache import CACHE, progress
from bench.errors import BenchError

CORES = sorted(os.sched_getaffinity(0))
# The first core tends to take the interrupts, so it is the last to be given to a fuzzer.
FUZZING_CORE = CORES[-1]
SECONDS_TO_STOP = 20


class Campaign:
    """The folder stays for inspection until a campaign of the same name replaces it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = CACHE / "campaigns" / name
        self.seeds = self.folder / "in"
        self.output = self.folder / "out"
        self.log = self.folder / "log"
        self.seconds = 0.0
        shutil.rmtree(self.folder, ignore_errors=True)
        self.seeds.mkdir(parents=True)
        (self.seeds / "hello").write_text("hello\n")

    @contextmanager
    def running(
        self, command: Sequence[object], cores: Sequence[int], environment: Mapping[str, str] | None = None
    ) -> Iterator["Campaign"]:
        """Start the command, and stop it on leaving if it still runs."""
        progress(f"Running {self.folder}")
        with self.log.open("wb") as log:
            self._start = time.monotonic()
            self.process = subprocess.Popen(
                ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)],
                cwd=self.folder,
                env={**os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield self
        finally:
            self.process.terminate()
            if not self.ends_within(SECONDS_TO_STOP):
                self.process.kill()
                self.process.wait()

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def ends_within(self, seconds: float) -> bool:
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            return False
        return True

    def finish(self, accepted: Sequence[int] = (0,)) -> None:
        """Wait for the end and note the time. A fuzzer that failed must not pass for a slow one."""
        status = self.process.wait()
        self.seconds = self.elapsed()
        if status not in accepted:
            raise self.failure(f"exited with status {status}")

    def failure(self, problem: str) -> BenchError:
        return BenchError.with_log(f"{self.name} {problem}", self.log)

    def saved(self, kind: str) -> list["SavedInput"]:
        """List `queue` or `crashes` of a campaign in AFL++'s layout, earliest first."""
        found = [SavedInput.named(path) for path in (self.output / "default" / kind).glob("id:*")]
        return sorted(found, key=lambda saved: saved.seconds)


@dataclass(frozen=True)
class SavedInput:
    path: Path
    seconds: float
    runs: int

    @classmethod
    def named(cls, path: Path) -> "SavedInput":
        fields = dict(re.findall(r",(time|execs):(\d+)", path.name))
        if len(fields) != 2:
            raise BenchError(f"{path} lacks `time:` or `execs:` in its name")
        return cls(path, int(fields["time"]) / 1000, int(fields["execs"]))
