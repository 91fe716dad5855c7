"""`winze libfuzzer`: fuzz a harness with libFuzzer's flags, folders, artifacts and exit statuses.

A harness that winze-cc has linked hands over to this when it is run by itself.
"""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from winze.cli import fuzz
from winze.cli.distill import content_name, merge
from winze.cli.fuzz_options import with_target_options
from winze.cli.oss_fuzz import apply_flags, companions, number
from winze.cli.shrink import shrink
from winze.cli.subject import read_input, write_whole
from winze.errors import TargetError, UsageError
from winze.fuzz.events import Seed
from winze.fuzz.folder import Saved
from winze.fuzz.owner import Ending
from winze.fuzz.seeds import HELLO, SeedSet, load_seeds
from winze.fuzz.triage.examiner import Examiner
from winze.fuzz.triage.fault import HANG, LEAK, OUT_OF_MEMORY, STACK_OVERFLOW, Fault
from winze.report import faults
from winze.report.plain import PlainLines
from winze.report.terminal import PROGRESS, printable
from winze.run.program import find_program
from winze.run.runner import EXAMINE, Runner
from winze.run.target import Target

_OWN_FLAGS = {
    *("runs", "max_total_time", "seed", "jobs", "workers", "fork", "merge", "minimize_crash", "help"),
    *("artifact_prefix", "exact_artifact_path", "error_exitcode", "timeout_exitcode", "print_final_stats"),
    *("ignore_crashes", "ignore_timeouts", "ignore_ooms", "allow_write", "unconfined"),
}
_DEFAULT_TIMEOUT = "1200"
_USAGE_ERROR, _SANITIZER_ERROR, _TIMEOUT, _OUT_OF_MEMORY, _INTERRUPTED, _ERROR = 1, 1, 70, 71, 72, 77
_ARTIFACTS = {HANG: "timeout", OUT_OF_MEMORY: "oom", LEAK: "leak"}
_SHOWN_BY_SANITIZER = ("SIGSEGV", "SIGBUS", "SIGFPE", STACK_OVERFLOW)  # libFuzzer always links one


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "winze libfuzzer HARNESS [-flag=value]... [FOLDER]..."
    parser.epilog = "New inputs go into the first FOLDER. docs/moving.md lists the flags."
    parser.add_argument("harness", metavar="HARNESS", help="a program with LLVMFuzzerTestOneInput")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    try:
        with tempfile.TemporaryDirectory(prefix="libfuzzer-") as folder:
            return _Job(args.harness, args.words, folder).run()
    except (UsageError, TargetError) as error:
        error.exit_status = _USAGE_ERROR
        raise


class _Job(PlainLines):
    """Also the session's watcher, which copies out each find."""

    def __init__(self, harness: str, words: list[str], folder: str) -> None:
        super().__init__([])
        program = find_program(harness)
        self._paths = [Path(word) for word in words if not word.startswith("-")]
        pairs = (word[1:].partition("=") for word in words if word[:1] == "-" and word[:2] != "--")
        self._zipped, stored = companions(program)
        self._flags = flags = (
            {"timeout": _DEFAULT_TIMEOUT} | stored | {name: value for name, _, value in pairs}
        )
        workers = (
            self._number("fork") or self._number("workers") or min(self._number("jobs"), os.cpu_count() or 1)
        )
        options = ["-o", folder, "-j", str(max(workers, 1))] + ["--unconfined"] * self._number("unconfined")
        options += [f"--allow-write={flags['allow_write']}"] if "allow_write" in flags else []
        parser = argparse.ArgumentParser(harness)
        fuzz.add_arguments(parser)
        self._args = args = parser.parse_args([*options, "--", harness])
        args.command = [harness, *(word for word in words if word.startswith("--"))]
        args.max_seconds, args.random_seed = (
            max(self._number("max_total_time"), 0),
            self._number("seed") or None,
        )
        args.max_runs = runs if (runs := self._number("runs", -1)) >= 0 else None
        self._notices = apply_flags({name: flags[name] for name in flags if name not in _OWN_FLAGS}, args)
        self._target = with_target_options(Target(program, tuple(args.command)), args)
        self._reported: list[Fault] = []
        self._status = self._added = 0
        self._has_failed = False

    def _number(self, name: str, default: int = 0) -> int:
        return number(self._flags, name, default)

    def run(self) -> int:
        paths = self._paths
        if self._number("help"):
            PROGRESS.say(
                f"This harness is fuzzed by winze. Its flags: {' '.join(sorted(self._known_flags()))}"
            )
            return 0
        if self._number("minimize_crash"):
            return self._minimize()
        if missing := [path for path in paths if not path.exists()]:
            raise UsageError(f"There is no file or folder {missing[0]}.\nMake a corpus folder first.")
        if self._number("merge"):
            if len(paths) < 2:
                raise UsageError("-merge=1 takes the folder to add to, and then those to take from.")
            merge(self._target, [load_seeds(path, as_corpus=True) for path in paths[1:]], paths[0])
            return 0
        if paths and not any(map(Path.is_dir, paths)):
            return next(filter(None, (self._judge(read_input(path), save=False) for path in paths)), 0)
        return self._fuzz()

    def _known_flags(self) -> list[str]:
        return [
            f"-{name}" for name in (*_OWN_FLAGS, "max_len", "timeout", "rss_limit_mb", "detect_leaks", "dict")
        ]

    def _minimize(self) -> int:
        if len(self._paths) != 1:
            raise UsageError("-minimize_crash=1 takes one file.")
        data = read_input(self._paths[0])
        if (output := self._artifact(f"minimized-from-{content_name(data)}")).resolve() == self._paths[
            0
        ].resolve():
            raise UsageError(f"The result would overwrite {output}.\nChange -exact_artifact_path.")
        shrink(self._target, data, output)
        return 0

    def _fuzz(self) -> int:
        if not (folder := self._artifact("x").absolute().parent).is_dir():
            raise UsageError(f"There is no folder {folder} for artifacts.\nMake it first.")
        loaded = [load_seeds(path) for path in (*self._paths, *filter(None, [self._zipped]))]
        seeds = [seed for each in loaded for seed in each.seeds]
        if not seeds and self._args.max_runs != 0:
            seeds = [HELLO]
        given = SeedSet([*seeds, Seed("empty", b"")], "", [text for each in loaded for text in each.notices])
        try:
            _, _, outcome = fuzz.search(
                self._args, given, self._notices, lambda *_: contextlib.nullcontext(self)
            )
        except TargetError:  # as when every seed crashes
            self._judge(given.seeds[0].data)
            if not self._status:
                raise
            return self._status
        PROGRESS.say(f"Done {outcome.runs} runs in {outcome.seconds:.0f} second(s)")
        if self._number("print_final_stats"):
            PROGRESS.say(f"stat::number_of_executed_units: {outcome.runs}")
            PROGRESS.say(f"stat::average_exec_per_sec:     {outcome.runs / outcome.seconds:.0f}")
            PROGRESS.say(f"stat::new_units_added:          {self._added}")
        return self._status or _INTERRUPTED * (outcome.ending == Ending.INTERRUPT)

    def found(self, saved: Saved) -> None:
        data = read_input(saved.path)
        if saved.folder != "queue" or saved.exit_status:
            if not self._has_failed:
                self._judge(data)
        elif not saved.is_seed:
            self._added += 1
            super().found(saved)
            if corpus := next(filter(Path.is_dir, self._paths), None):
                write_whole(corpus / content_name(data), data)

    def is_gone(self) -> bool:
        return self._has_failed

    def _artifact(self, name: str) -> Path:
        return Path(self._flags.get("exact_artifact_path") or self._flags.get("artifact_prefix", "") + name)

    def _judge(self, data: bytes, save: bool = True) -> int:
        """Report the fault, if it is one, and return libFuzzer's exit status for it."""
        with Runner(self._target) as runner:
            outcome, fault = Examiner(runner).examine(data)
            errors = runner.errors(EXAMINE)
        if not (fault or outcome.status) or (fault and any(map(fault.is_like, self._reported))):
            return 0
        self._reported += [fault] if fault else []
        kind = _ARTIFACTS.get(fault.kind, "crash") if fault else "crash"
        PROGRESS.say(errors.decode(errors="surrogateescape").expandtabs())
        lines = [faults.headline(fault), *faults.details(fault)] if fault else ["the harness called exit"]
        PROGRESS.say("ERROR: winze: " + "\n".join(map(printable, lines)))
        if save:
            write_whole(path := self._artifact(f"{kind}-{content_name(data)}"), data)
            PROGRESS.say(f"Test unit written to {path}")
        status = self._exit_status(kind, fault)
        tolerance = {"timeout": ("ignore_timeouts", 1), "oom": ("ignore_ooms", 1)}.get(
            kind, ("ignore_crashes", 0)
        )
        if not (self._number("fork") and self._number(*tolerance)):
            self._status, self._has_failed = status, True
        return status

    def _exit_status(self, kind: str, fault: Fault | None) -> int:
        if kind == "timeout":
            return self._number("timeout_exitcode", _TIMEOUT)
        if kind == "oom":
            return _OUT_OF_MEMORY
        if kind == "crash" and fault and (fault.by_sanitizer or fault.kind in _SHOWN_BY_SANITIZER):
            return _SANITIZER_ERROR
        return self._number("error_exitcode", _ERROR)
