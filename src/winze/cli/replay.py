"""`winze replay`: run stored inputs, each in a fresh process, and say how they end."""

import argparse
import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from winze.cli.fuzz_options import add_target_options, some_path
from winze.cli.subject import explaining, read_input, targets_for
from winze.errors import UsageError
from winze.fuzz.folder import campaign_around
from winze.fuzz.seeds import input_files
from winze.fuzz.triage.examiner import Examiner
from winze.fuzz.triage.fault import HANG, Fault
from winze.report import faults, phrases
from winze.report.terminal import PROGRESS, RESULTS, printable
from winze.run.debugger import debug
from winze.run.runner import EXAMINE, Outcome, Runner
from winze.run.target import Target

ENDS_WITH_COMMAND = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "winze replay FILE|FOLDER... [--gdb] [OPTION]... [-- PROGRAM [ARG | @@]...]"
    parser.epilog = "A campaign's files bring their program. The exit status is 1 if any input is a fault."
    parser.add_argument("paths", metavar="FILE|FOLDER", nargs="+", type=some_path, help="the inputs")
    parser.add_argument("--gdb", action="store_true", help="run one input under gdb, up to its fault")
    add_target_options(parser, fixed_file=True)


def run(args: argparse.Namespace) -> int:
    jobs = []
    for path in args.paths:
        if not (files := _files(path)):
            PROGRESS.say(f"{path} holds no inputs.")
            continue
        targets = targets_for(args, path if path.is_dir() and campaign_around(path) else files[0])
        jobs += [(file, targets) for file in files]
    if args.gdb and len(jobs) != 1:
        raise UsageError(f"--gdb takes one input, and these are {len(jobs)}.\nName one file.")
    failed: list[Path] = []
    with ExitStack() as cleanup:
        examiners: dict[Target, Examiner] = {}

        def examiner(target: Target) -> Examiner:
            if target not in examiners:
                examiners[target] = Examiner(cleanup.enter_context(Runner(target, PROGRESS.say)))
            return examiners[target]

        if args.gdb:
            (file, (target, *_)), *_ = jobs
            return debug(target, examiner(target).runner.mode == "harness", read_input(file))
        seen: list[Fault] = []
        for file, targets in jobs:
            runner, outcome, fault = _examine(map(examiner, targets), read_input(file))
            if len(jobs) == 1 and (errors := runner.errors(EXAMINE).rstrip()):
                PROGRESS.say(errors.decode(errors="surrogateescape").expandtabs())
            lines = [f"{file}: {faults.headline(fault) if fault else _ending(outcome)}"]
            if fault and not any(map(fault.is_like, seen)):
                seen.append(fault)
                lines += faults.details(fault)
            failed += [file] * bool(fault)
            RESULTS.say("\n".join(map(printable, lines)))
    PROGRESS.say(f"{len(failed):,} of {phrases.counted(len(jobs), 'input', 'inputs')} failed.")
    if failed:
        command = ["--", *args.command] if args.command else []
        PROGRESS.say(f"Next: {shlex.join(['winze', 'replay', '--gdb', str(failed[0]), *command])}")
    return int(bool(failed))


def _files(path: Path) -> list[Path]:
    with explaining("read"):
        path.stat()
        folder = campaign_around(path)
        if folder and os.path.samefile(path, folder.path) | os.path.samefile(path, folder.path / ".."):
            return [saved.path for saved in folder.inputs()]
        return [Path(file) for file in input_files(path)] if path.is_dir() else [path]


def _examine(examiners: Iterator[Examiner], data: bytes) -> tuple[Runner, Outcome, Fault | None]:
    for examiner in examiners:
        outcome, fault = examiner.examine(data)
        if fault and fault.kind != HANG:
            break
    return examiner.runner, outcome, fault


def _ending(outcome: Outcome) -> str:
    ending = f"exit {outcome.status}" if outcome.exited else "stopped for writing too many files"
    return f"{ending}  {outcome.message}".rstrip()
