"""`winze guard run`."""

import argparse
import json
import os
import platform
from pathlib import Path
from typing import NoReturn

from winze.errors import MachineError, UsageError
from winze.guard.model import Model, read_model
from winze.guard.monitor.models import Models
from winze.guard.monitor.rules import Options
from winze.guard.monitor.supervisor import Supervisor
from winze.guard.programs import gains_privileges, refusal_of_privileges
from winze.report.guard_alarms import AlarmLog
from winze.run.program import locate

_MAX_K = 16
_DESCRIPTORS = ("/dev/stdout", "/dev/fd/", "/proc/self/fd/")


def run_guarded(args: argparse.Namespace) -> NoReturn:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("Name the program to guard: winze guard run -- PROGRAM [ARG]...")
    if platform.machine() != "x86_64":
        raise MachineError(f"This machine is {platform.machine()}, and the guard runs only on x86-64 so far.")
    if args.k is not None and not (args.model == "digraph" and 2 <= args.k <= _MAX_K):
        raise UsageError(f"-k goes with --model digraph, and is from 2 to {_MAX_K}.")
    program = locate(command[0])
    if gains_privileges(program, even_own=True):
        raise refusal_of_privileges(program)
    options = Options(args.model, args.watch, args.k or 2, tuple(args.libraries), args.report_only)
    given = _given_model(Path(args.source), options) if args.source is not None else None
    if args.json is not None:
        check_output(args.json, [program, *command[1:], *filter(None, [args.source])])
        if args.json.startswith(_DESCRIPTORS):  # the supervisor lets go of those that the program inherits
            args.json = f"/proc/self/fd/{os.open(args.json, os.O_WRONLY)}"

    log = AlarmLog(args.model, args.report_only)
    outcome = Supervisor(Models(options, given), log.add).run(program, command)
    log.finish(program)
    if args.json is not None:
        figures = {"model": args.model, "checked": outcome.checked, "branching": outcome.branching}
        write_output(args.json, json.dumps(figures | {"alarms": log.alarms}, indent=1).encode() + b"\n")
    os._exit(outcome.status)  # all is written, and taking Numba down would take a tenth of a second


def _given_model(path: Path, options: Options) -> Model:
    model = read_model(path)
    if options.plug_ins:
        raise UsageError("A model holds its plug-ins. Give --lib to winze guard build, not with --from.")
    if changed := model.changed_file():
        raise UsageError(
            f"The model {path} no longer matches {changed}, which has changed or is gone.\n"
            "Build it again with winze guard build, or leave out --from."
        )
    return model


def check_output(name: str, inputs: list[str | Path]) -> None:
    """Refuse before the work is done."""
    path = Path(name)
    if not name or path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"Cannot write the file '{name}'. Name a file in a folder that you can write to.")
    if path.is_file() and any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise UsageError(f"{name} is also an input, and would be overwritten. Name another file.")


def write_output(name: str, content: bytes) -> None:
    try:
        Path(name).write_bytes(content)
    except OSError as error:
        raise MachineError(f"Cannot write {name}: {error.strerror}.") from None
