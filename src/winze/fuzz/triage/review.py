"""Bring a campaign's ledger up to date, by examining the stored inputs that it lacks."""

import functools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from winze import cache
from winze.fuzz.folder import STATEFUL, CampaignFolder, Saved
from winze.fuzz.seeds import read_start
from winze.fuzz.triage.examiner import GLANCE_MS, Examiner, signal_name, without_stack
from winze.fuzz.triage.fault import HANG
from winze.fuzz.triage.known import Known
from winze.fuzz.triage.ledger import Entry, Ledger, read_ledger, write_ledger
from winze.run.runner import Runner
from winze.run.target import Target

_SECONDS_BETWEEN_NEWS = 3.0
_EARLIER_RUNS = 1000


def review(
    folder: CampaignFolder,
    targets: Sequence[Target],
    announce: Callable[[str], None],
    *,
    again: bool = False,
    max_seconds: float | None = None,
) -> list[Entry]:
    """Of the targets, the first that fails on an input describes it. A time limit leaves out hangs."""
    inputs = folder.inputs()
    faulty = [saved for saved in inputs if saved.folder == "crashes"] + folder.stateful()
    faulty += [saved for saved in inputs if saved.folder == "hangs" and not max_seconds]
    if not faulty:
        return []
    queue = [saved.path for saved in inputs if saved.folder == "queue"]
    ledger = read_ledger(folder.faults_file)
    with ExitStack() as cleanup:
        examiners = [Examiner(cleanup.enter_context(Runner(target, announce))) for target in targets]
        build = _build_key(examiners)
        if again or build != ledger.build or not ledger.examined() <= set(map(_name, inputs + faulty)):
            ledger.start_again(build)
        cleanup.callback(write_ledger, folder.faults_file, ledger)
        examined = ledger.examined()
        waiting = [saved for saved in faulty if _name(saved) not in examined]
        started = told = time.monotonic()
        for done, saved in enumerate(waiting):
            if max_seconds and time.monotonic() - started > max_seconds:
                break
            if time.monotonic() - told > _SECONDS_BETWEEN_NEWS:
                told = time.monotonic()
                announce(f"Examined {done:,} of {len(waiting):,} inputs")
            ledger.add(_examine(saved, examiners, ledger, queue))
        listing = ledger.listing()
    present = set(map(_name, faulty))
    return [entry for entry in listing if entry.smallest in present]


def known_crashes(
    file: Path, folder: CampaignFolder, targets: Sequence[Target], cleanup: ExitStack
) -> Callable[[bytes], bool]:
    """A test of whether an input's crash is one of those that the file accepts."""
    known, ledger = Known(file), read_ledger(folder.faults_file)
    for entry in ledger.listing():  # it may go by an id from an earlier build
        known.ids |= set(entry.fault.ids) if known.accepts(entry.ids) else set()
    known.ids |= {each.partition("-")[0] for each in known.ids}

    @functools.cache
    def examiner(target: Target) -> Examiner:
        return Examiner(cleanup.enter_context(Runner(target)), names_system=False)

    def is_known(data: bytes) -> bool:
        fault = next(filter(None, (examiner(target).examine(data)[1] for target in targets)), None)
        return fault is not None and known.accepts(fault.ids)

    return is_known


def _name(saved: Saved) -> str:
    return f"{saved.path.parent.name}/{saved.path.name}"


def _build_key(examiners: Sequence[Examiner]) -> str:
    runners = [examiner.runner for examiner in examiners]
    files = [path for runner in runners for path in (runner.target.program, *runner.modules.paths[1:])]
    settings = [(each.command[1:], each.limits, each.input_file) for each in (r.target for r in runners)]
    return repr(([cache.content_key(path) for path in files], settings, runners[-1].target.timeout_ms))


def _examine(saved: Saved, examiners: Sequence[Examiner], ledger: Ledger, queue: list[Path]) -> Entry:
    data = read_start(saved.path)
    sizes = {_name(saved): len(data)}
    for examiner in reversed(examiners) if saved.folder == "hangs" else examiners:
        program = str(examiner.runner.target.program), examiner.runner.mode == "harness"
        if saved.folder == "hangs":  # one that is in the loop of a known hang need not be waited for
            glance = examiner.examine(data, GLANCE_MS)[1]
            if glance and glance.kind == HANG and glance.place and ledger.alike(glance, "failing"):
                return Entry(glance, "failing", *program, sizes)
        fault = examiner.examine(data)[1]
        if fault and (fault.kind != HANG or examiner is examiners[-1]):  # a sanitized build is just slow
            return Entry(fault, "failing", *program, sizes)
    kind = HANG if saved.folder == "hangs" else signal_name(saved.signal) if saved.signal else "crash"
    examiner = examiners[-1]
    if saved.path.parent.name == STATEFUL and examiner.runner.mode == "harness":
        fault = examiner.examine_after([read_start(path) for path in queue[-_EARLIER_RUNS:]], data)
        return Entry(fault or without_stack(kind, ""), "stateful", *program, sizes)
    return Entry(without_stack(kind, saved.message), "unrepeatable", *program, sizes)
