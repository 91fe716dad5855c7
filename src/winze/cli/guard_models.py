"""`winze guard build`, `show`, `export` and `check`."""

import argparse
import difflib
import json
import shlex
import sys
from pathlib import Path

from winze.cli.guard_run import check_output, write_output
from winze.errors import UsageError
from winze.guard import calls, units
from winze.guard.export import exported, needed
from winze.guard.filters import allowed_by
from winze.guard.mimicry import openings
from winze.guard.model import Model
from winze.guard.programs import interpreters
from winze.guard.store import model_of
from winze.report import guard_models as text
from winze.report.terminal import PROGRESS, RESULTS, printable
from winze.run.program import locate

_MAX_EXPLAINED = 20


def build(args: argparse.Namespace) -> int:
    program = locate(args.program)
    if args.output is not None:
        check_output(args.output, [program, *args.libraries])
    model = model_of(program, args.libraries, calls.WATCHES)
    source = ""
    if args.output is not None:
        check_output(args.output, [module.path for module in model.modules])
        write_output(args.output, model.text().encode())
        source = f"--from {shlex.quote(args.output)} "
    RESULTS.say(
        f"{printable(str(program))}: {len(model.calls)} calls from {len(model.modules)} modules; "
        f"not resolved: {len(model.unresolved)}"
    )
    options = source or "".join(f"--lib {shlex.quote(name)} " for name in args.libraries)
    PROGRESS.say(f"Next: winze guard run {options}-- {shlex.quote(args.program)}")
    return 0


def show(args: argparse.Namespace) -> int:
    if args.why is not None:
        return _explain(model_of(locate(args.program), args.libraries), args)
    model = model_of(locate(args.program), args.libraries, [args.watch])
    room = openings(model, args.watch)
    if args.json:
        shown = {
            "calls": model.calls,
            "unresolved": [text.unresolved_site(model, each) for each in model.unresolved],
            "loading": model.loading,
            "modules": [module.path for module in model.modules],
            "dangerous": [each._asdict() for each in room],
        }
        RESULTS.write(json.dumps(shown, indent=1) + "\n")
    else:
        RESULTS.say(text.overview(model, room))
        PROGRESS.say(f"Next: winze guard show {shlex.quote(args.program)} --why CALL")
    return 0


def _explain(model: Model, args: argparse.Namespace) -> int:
    call, known = args.why, {*calls.names(model.machine).values(), *model.calls}
    if call not in known:
        nearest = difflib.get_close_matches(call.lower(), known)
        raise UsageError(
            f"There is no system call '{call}'." + (f" The nearest: {', '.join(nearest)}" if nearest else "")
        )
    if args.json:
        path = text.call_path(model, call) if call in model.calls else None
        RESULTS.write(json.dumps({"call": call, "path": path}, indent=1) + "\n")
    elif call in model.calls:
        RESULTS.say(text.explanation(model, call))
    else:
        loader = ", once the loader has finished" if call in model.loading else ""
        RESULTS.say(f"{printable(model.modules[0].path)} cannot call {call}{loader}.")
    return 0


def export(args: argparse.Namespace) -> int:
    if args.program is None and args.unit is None:
        raise UsageError("Name the program, or its unit with --unit: winze guard export PROGRAM --format oci")
    if args.format == "bpf" and args.output is None and sys.stdout.isatty():
        raise UsageError("BPF is not text. Name a file with -o, or redirect the output.")
    models = _models(args)
    if args.output is not None:
        check_output(
            args.output, [*filter(None, [args.unit]), *(each.path for m in models for each in m.modules)]
        )
    for model in models:
        if not args.children and (starting := calls.EXEC.intersection(model.calls)):
            raise UsageError(
                f"{model.modules[0].path} can start other programs, which would inherit its filter:\n"
                f"{text.explanation(model, min(starting))}\n"
                "Name each with --with PROGRAM. If it never starts any, name the program itself."
            )
    content, count = exported(models, args.format, args.on_deny)
    if args.output is None:
        sys.stdout.buffer.write(content)
    else:
        write_output(args.output, content)
    PROGRESS.say(f"The filter allows {count} calls, with those of the launcher and the loader.")
    for model in models:
        if any("dlopen" in each.what for each in model.unresolved):
            PROGRESS.say(f"{model.modules[0].path} opens plug-ins. The filter covers those named with --lib.")
    program = shlex.quote(args.program or models[0].modules[0].path)
    PROGRESS.say(f"Next, in CI: winze guard check {program} {shlex.quote(args.output or 'FILE')}")
    return 0


def check(args: argparse.Namespace) -> int:
    units.read_small(Path(args.filter))  # before the models, which take time
    models = _models(args)
    needers = {call: model for model in reversed(models) for call in needed(model)}
    missing = sorted(needers.keys() - allowed_by(Path(args.filter), models[0].machine, needers))
    if not missing:
        RESULTS.say(f"{printable(args.filter)} allows all {len(needers)} calls that are needed.")
        return 0
    RESULTS.say(f"{printable(args.filter)} lacks calls that are needed: {' '.join(missing)}")
    for call in missing[:_MAX_EXPLAINED]:
        RESULTS.say(f"\n{text.explanation(needers[call], call)}")
    PROGRESS.say(f"Next: if they are wanted, winze guard export {shlex.quote(args.program)} --format FORMAT")
    return 1


def _models(args: argparse.Namespace) -> list[Model]:
    """Plug-ins belong to the first program. A script stands for its interpreter."""
    first = [] if args.program is None else [args.program]
    names = [*first, *(units.programs_of(args.unit) if args.unit is not None else ()), *args.children]
    programs = dict.fromkeys(locate(each).resolve() for name in names for each in interpreters(locate(name)))
    return [model_of(program, () if at else args.libraries) for at, program in enumerate(programs)]
