"""The one writer of a campaign's folder: it claims it, resumes it and stores finds atomically."""

import contextlib
import dataclasses
import errno
import fcntl
import json
import os
import shlex
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from winze.errors import MachineError, UsageError
from winze.fuzz import afl_files
from winze.fuzz.events import Find, Folder, Seed, digest
from winze.fuzz.figures import Figures
from winze.fuzz.folder import FORMAT, INPUT_FOLDERS, STATEFUL, CampaignFolder, Saved
from winze.fuzz.seeds import read_start
from winze.run.target import Target

_DRAFT = ".draft"
_MAX_STATEFUL = 64
_AFL_FILES = ("cmdline", "fuzzer_setup", "fuzzer_stats", "plot_data")
MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
# `winze status` holds the lock for an instant.
_LOCK_ATTEMPTS = 10
_SECONDS_BETWEEN_ATTEMPTS = 0.03


class Campaign:
    """Opening one locks it and reads it. Nothing in it changes before `begin`."""

    def __init__(self, output: Path, name: str) -> None:
        self.folder = CampaignFolder(output / name)
        self.inputs: list[Saved] = []
        self.stored_seeds: list[Seed] = []
        self.earlier_target: Target | None = None
        self._by_content: dict[tuple[Folder, bytes], Saved] = {}
        self._next_number = dict.fromkeys(INPUT_FOLDERS, 0)
        self._depths: dict[int | None, int] = {}
        self._made: list[Path] = []
        self._lock: int | None = None
        self._begun = self._is_adopted = False
        self._stateful = 0
        self.figures = Figures()
        try:
            with self._explaining_faults():
                self._claim()
                self._load()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.close(failed=failure is not None)

    def close(self, *, failed: bool = False) -> None:
        with contextlib.suppress(OSError):
            if failed and self._begun:
                self._undo_begin()
            for folder in self._made:
                folder.rmdir()  # only while it is empty
        self._unlock()

    @property
    def holds_only_seeds(self) -> bool:
        return all(saved.is_seed for saved in self.inputs)

    def holding(self, folder: Folder, content: bytes) -> Saved | None:
        """The stored input whose `digest` is `content`."""
        return self._by_content.get((folder, content))

    def check_same_command(self, target: Target) -> None:
        """Crashes of two commands in one folder could not be told apart."""
        earlier = self.earlier_target
        if earlier is None or self.holds_only_seeds or earlier.command == target.command:
            return
        if earlier.program.resolve() != target.program.resolve() or earlier.command[1:] != target.command[1:]:
            raise UsageError(
                f"{self.folder.path} is a campaign of another command: {shlex.join(earlier.command)}\n"
                "Give -o a new folder, or pass `-i -` to carry this campaign on with the new command."
            )

    def begin(self, target: Target, argv: Sequence[str], sanitized: Path | None = None) -> None:
        self._target, self._argv, self._begun = target, argv, True
        path = self.folder.path
        with self._explaining_faults():
            self._write_target(target, sanitized)
            for folder in INPUT_FOLDERS:
                (path / folder).mkdir(exist_ok=True)
            self._write(path / "fuzzer_setup", afl_files.fuzzer_setup(argv))
            if not (path / "plot_data").exists():
                self._write(path / "plot_data", afl_files.PLOT_HEADER)

    def save(self, find: Find, *, parent: int | None, origin: str | None, cov: bool) -> Saved:
        """Store a find under the present `figures`. `origin` is its name as a seed, if it is one."""
        figures, number = self.figures, self._next_number[find.folder]
        milliseconds = int(figures.seconds * 1000)
        name = afl_files.input_name(
            number, find, parent=parent, origin=origin, milliseconds=milliseconds, runs=figures.runs, cov=cov
        )
        path = self.folder.path / find.folder / name
        ending = {"exit_status": find.exit_status, "signal": find.signal, "message": find.message}
        with self._explaining_faults():
            self._write(path, find.data, durable=find.folder == "crashes")
            saved = Saved(
                find.folder, path, number, parent, figures.seconds, figures.runs,
                find.exit_status, find.signal, find.message,
            )  # fmt: skip
            self._index(saved, find.data)
            self._count(saved)
            _append(self.folder.finds_file, json.dumps({"input": f"{find.folder}/{name}", **ending}) + "\n")
        return saved

    def save_stateful(self, data: bytes, signal: int) -> None:
        """Kept apart, since a reader of `crashes/` expects each file to crash by itself."""
        if self._stateful < _MAX_STATEFUL:
            with self._explaining_faults():
                (folder := self.folder.path / STATEFUL).mkdir(exist_ok=True)
                self._write(folder / f"id:{self._stateful:06},sig:{signal:02}", data)
            self._stateful += 1

    @contextlib.contextmanager
    def as_main_node(self) -> Iterator[None]:
        """AFL++'s secondary fuzzers read only the campaigns that have this file."""
        with self._explaining_faults():
            (flag := self.folder.path / "is_main_node").touch()
        try:
            yield
        finally:
            flag.unlink(missing_ok=True)

    def write_figures(self, *, plot: bool) -> None:
        figures, path = self.figures, self.folder.path
        with self._explaining_faults():
            self._write(self.folder.figures_file, json.dumps(dataclasses.asdict(figures), indent=2) + "\n")
            if figures.runs and figures.corpus:  # afl-whatsup divides by both
                self._write(path / "fuzzer_stats", afl_files.fuzzer_stats(figures, self._target, self._argv))
                if plot:
                    _append(path / "plot_data", afl_files.plot_row(figures))

    def _write_target(self, target: Target, sanitized: Path | None) -> None:
        marker = {
            "format": FORMAT,
            "program": str(target.program),
            "command": target.command,
            "extension": target.extension,
            "timeout_ms": target.timeout_ms,
            "crash_status": target.crash_status,
            "fork_server": target.fork_server,
            "sanitized": sanitized and str(sanitized),
            "started_in": os.getcwd(),
        }
        self._write(self.folder.marker, json.dumps(marker, indent=2) + "\n", durable=True)
        self._write(self.folder.path / "cmdline", afl_files.cmdline(target))

    def _claim(self) -> None:
        path = self.folder.path
        if not self.folder.marker.exists():
            _refuse_foreign_output(path.parent)
        missing = [folder for folder in (path, *path.parents) if not folder.exists()]
        path.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        # A worker that shared the lock would keep it after the owner was killed.
        os.register_at_fork(after_in_child=self._unlock)
        if not _take_lock(self._lock):
            raise UsageError(
                f"{path} is in use: a running fuzzer has locked it.\n"
                f"Stop that one, or give -o another folder. To watch it: winze status {path}"
            )
        self._made = missing
        self._is_adopted = not self.folder.marker.exists() and afl_files.is_afl_campaign(path)
        if not self.folder.marker.exists() and not self._is_adopted and _visible_entries(path):
            advice = (
                f", and -i {path / 'queue'} to start from these inputs" if (path / "queue").is_dir() else ""
            )
            raise UsageError(
                f"{path} holds files that winze did not make, so it is left alone.\n"
                f"Give -o a new folder{advice}."
            )

    def _unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _load(self) -> None:
        if self.folder.marker.exists():
            self.earlier_target, self._earlier_sanitized = self.folder.target(), self.folder.sanitized()
        elif not self._is_adopted:
            return
        inputs = self.folder.inputs()
        self.figures = self.folder.figures(inputs)
        if self._is_adopted:
            self.figures.runs, self.figures.seconds = afl_files.stored_progress(self.folder.path)
        self._stateful = max((saved.number + 1 for saved in self.folder.stateful()), default=0)
        for saved in inputs:
            data = read_start(saved.path)
            self.stored_seeds.append(Seed(saved.path.name, data, saved.folder))
            self._index(saved, data)

    def _index(self, saved: Saved, data: bytes) -> None:
        self.inputs.append(saved)
        self._by_content.setdefault((saved.folder, digest(data)), saved)
        self._next_number[saved.folder] = saved.number + 1
        if saved.folder == "queue":
            self._depths[saved.number] = self._depths.get(saved.parent, 0) + 1
            self.figures.depth = max(self.figures.depth, self._depths[saved.number])

    def _count(self, saved: Saved) -> None:
        figures = self.figures
        if saved.folder == "crashes":
            figures.crashes += 1
            figures.last_crash = time.time()
        elif saved.folder == "hangs":
            figures.hangs += 1
            figures.last_hang = time.time()
        else:
            figures.corpus += 1
            if not saved.is_seed:
                figures.last_find = time.time()

    def _write(self, path: Path, content: bytes | str, *, durable: bool = False) -> None:
        draft = self.folder.path / _DRAFT
        try:
            with draft.open("wb") as file:
                file.write(os.fsencode(content))
                if durable:
                    file.flush()
                    os.fsync(file)
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    def _undo_begin(self) -> None:
        """A command that failed with nothing to show must not stand in the way of the corrected one."""
        if self._is_adopted:
            self.folder.marker.unlink(missing_ok=True)
        elif self.earlier_target is None and self.holds_only_seeds:
            self._remove_own_files()
        elif self.earlier_target and len(self.inputs) == len(self.stored_seeds):
            self._write_target(self.earlier_target, self._earlier_sanitized)

    def _remove_own_files(self) -> None:
        folder = self.folder
        files = [
            folder.figures_file,
            folder.finds_file,
            folder.faults_file,
            *(folder.path / name for name in _AFL_FILES),
        ]
        for path in (*(saved.path for saved in self.inputs), *files):
            path.unlink(missing_ok=True)
        for name in INPUT_FOLDERS:
            with contextlib.suppress(FileNotFoundError):
                (folder.path / name).rmdir()
        folder.marker.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in MACHINE_FAULTS:
                raise MachineError(
                    f"Cannot write to {self.folder.path}: {error.strerror}.\n"
                    "All that was saved is whole. Make room on that disk, and the same command resumes."
                ) from None
            raise UsageError(
                f"Cannot use {error.filename or self.folder.path} for the campaign: {error.strerror}.\n"
                "Give -o a folder that you can read and write."
            ) from None


def _refuse_foreign_output(output: Path) -> None:
    """A new campaign goes into an empty folder, or beside other fuzzers' campaigns."""
    if not output.exists():
        return
    entries = [entry for entry in _visible_entries(output) if entry.is_file() or not _is_empty_folder(entry)]
    if entries and not any(map(_is_a_fuzzers, entries)):
        raise UsageError(
            f"{output} holds files that winze did not make, such as {entries[0].name}, so it is left alone.\n"
            "Give -o a new or empty folder."
        )


def _visible_entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name != "lost+found")


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.R_OK) and not _visible_entries(path)


def _is_a_fuzzers(path: Path) -> bool:
    return os.path.isdir(path / "queue") or os.path.isfile(CampaignFolder(path).marker)


def _take_lock(fd: int) -> bool:
    for _ in range(_LOCK_ATTEMPTS):
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_SECONDS_BETWEEN_ATTEMPTS)
        else:
            return True
    return False


def _append(path: Path, line: str) -> None:
    """A line that a full disk cuts short is taken back, or it would spoil the next one."""
    with path.open("ab", buffering=0) as file:
        end, rest = file.tell(), line.encode()
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            with contextlib.suppress(OSError):
                file.truncate(end)
            raise
