"""The folder of one search. Every file appears whole, so an interruption loses only the last seconds.

diff.json                  the format, the targets and their versions
cohorts/S-W-N.parquet      the cohorts of session S and worker W
tallies/S-W.parquet        each symptom that the worker met: its smallest cohort, with a count
corpus/HASH                for programs, the inputs that the search goes on from
"""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from winze.diff.cohorts import Cohorts, Panel, Stream
from winze.diff.store import parquet
from winze.errors import MachineError, UsageError
from winze.files import whole_file


class DiffFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._header, self._cohorts, self._tallies = path / "diff.json", path / "cohorts", path / "tallies"
        self._corpus = path / "corpus"

    def panel(self) -> Panel:
        if not self._header.is_file():
            raise UsageError(
                f"{self.path} holds no cohorts.\n"
                "Give the folder that `winze diff decoders` or `winze diff programs` had as -o."
            )
        return parquet.panel_from(self._header.read_bytes(), self._header)

    def cohorts(self) -> Stream:
        return self._read(self._cohorts)

    def tallies(self) -> Stream:
        return self._read(self._tallies)

    def _read(self, folder: Path) -> Stream:
        yield Cohorts.from_columns(self.panel(), {"input": []})
        for path in sorted(folder.glob("[0-9]*.parquet")):
            yield from parquet.read(path)

    def owns(self, path: Path) -> bool:
        own = self.path.resolve()
        return path.resolve() == own / self._header.name or path.resolve().parent in (
            own / self._cohorts.name,
            own / self._tallies.name,
        )

    @contextlib.contextmanager
    def session(self, panel: Panel) -> Iterator[int]:
        """Make the folder or resume it, keep other searches out, and give this session's number."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise UsageError(
                f"Cannot use the folder {self.path}: {error.strerror}.\nChoose another -o."
            ) from None
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"Another search is using {self.path}.\nChoose another -o.") from None
            self._claim(panel)
            files = [*self._cohorts.glob("[0-9]*.parquet"), *self._tallies.glob("[0-9]*.parquet")]
            numbers = (path.name.partition("-")[0] for path in files)
            yield 1 + max(map(int, filter(str.isdecimal, numbers)), default=0)
        finally:
            os.close(lock)

    def _claim(self, panel: Panel) -> None:
        if self._header.exists():
            if (stored := self.panel()) != panel:
                raise UsageError(
                    f"{self.path} compares {_listing(stored)},\nand this search {_listing(panel)}.\n"
                    "Choose another -o."
                )
        elif any(folder.exists() for folder in (self._cohorts, self._tallies, self._corpus)):
            raise UsageError(f"{self.path} has folders that winze did not make.\nChoose another -o.")
        with self._writing():
            with whole_file(self._header) as file:
                file.write(f"{parquet.describe(panel)}\n".encode())
            for folder in (self._cohorts, self._tallies):
                folder.mkdir(exist_ok=True)
                for draft in folder.glob(".*.draft"):
                    draft.unlink()

    def save_cohorts(self, cohorts: Cohorts, session: int, worker: int, part: int) -> None:
        self._save(cohorts, self._cohorts / f"{session:04}-{worker:03}-{part:06}.parquet")

    def save_tally(self, cohorts: Cohorts, session: int, worker: int) -> None:
        self._save(cohorts, self._tallies / f"{session:04}-{worker:03}.parquet")

    def inputs(self) -> list[bytes]:
        return [path.read_bytes() for path in sorted(self._corpus.glob("[0-9a-f]*")) if path.is_file()]

    def save_input(self, data: bytes) -> None:
        with self._writing():
            self._corpus.mkdir(exist_ok=True)
            with whole_file(self._corpus / hashlib.sha1(data).hexdigest()) as file:
                file.write(data)

    def _save(self, cohorts: Cohorts, path: Path) -> None:
        with self._writing(), whole_file(path) as file:
            parquet.write_whole(cohorts, file)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MachineError(
                f"Cannot write to {self.path}: {error.strerror or error}.\n"
                "Check its permissions and the free space. The same command resumes."
            ) from None


def _listing(panel: Panel) -> str:
    targets = ", ".join(f"{member.name} ({member.version})" for member in panel.members)
    return f"the {panel.comparison} of {targets}"
