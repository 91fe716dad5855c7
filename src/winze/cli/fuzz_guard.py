"""`winze fuzz --guard`: a process beside the workers replays each queue entry under the guard."""

import contextlib
import json
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from winze.errors import MachineError, TargetError, WinzeError
from winze.fuzz.folder import CampaignFolder
from winze.guard.model import Model
from winze.guard.monitor.rules import Options
from winze.guard.replay import Replayer
from winze.guard.store import model_of
from winze.report.guard_alarms import described
from winze.report.terminal import PROGRESS, RESULTS, printable
from winze.run.target import Target

_SECONDS_PER_LOOK = 0.5
_MAX_LISTED = 8


@contextlib.contextmanager
def replaying_under_guard(kind: str, target: Target, folder: CampaignFolder) -> Iterator[None]:
    """On leaving, wait for the rest of the queue and say what was found."""
    options = Options(kind, "all", plug_ins=target.libraries)
    replays = _Replays(target, model_of(target.program, options.plug_ins, options.watches), options, folder)
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=replays.work, args=(theirs, ours))
    process.start()
    theirs.close()
    try:
        yield
        with contextlib.suppress(OSError):
            ours.send(None)
        with contextlib.suppress(KeyboardInterrupt):
            if not ours.poll(2 * _SECONDS_PER_LOOK):
                PROGRESS.say("Replaying the rest of the queue under the guard. Ctrl-C skips that.")
            reply = ours.recv()
            if isinstance(reply, WinzeError):
                raise reply
            RESULTS.say(reply)
    except EOFError:
        raise MachineError("The process that replays inputs under the guard has died.") from None
    finally:
        process.terminate()
        process.join()


class _Replays:
    def __init__(self, target: Target, model: Model, options: Options, folder: CampaignFolder) -> None:
        self._target, self._model, self._options, self._folder = target, model, options, folder
        self._replayed: set[str] = set()
        self._alarms: dict[tuple[object, ...], tuple[str, Path]] = {}
        self._unfinished: list[str] = []

    def work(self, pipe: Connection, other_end: Connection) -> None:
        other_end.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that it cleans up
        owner, is_last = os.getppid(), False
        try:
            with Replayer(self._target, self._model, self._options) as replayer:
                while not is_last:
                    is_last = pipe.poll(_SECONDS_PER_LOOK)
                    for path in sorted((self._folder.path / "queue").glob("id:*")):
                        if os.getppid() != owner:
                            return
                        if path.name not in self._replayed:
                            self._replay(replayer, path)
            pipe.send(self._summary())
        except WinzeError as error:
            pipe.send(error)
        except OSError as error:
            pipe.send(MachineError(f"Cannot replay the queue under the guard: {error}."))

    def _replay(self, replayer: Replayer, path: Path) -> None:
        self._replayed.add(path.name)
        content = path.read_bytes()
        try:
            alarm = replayer.replay(content)
        except TargetError as error:
            self._unfinished.append(str(error))
            return
        if alarm and (key := (alarm.call, *alarm.places[:1])) not in self._alarms:
            facts, saved = described(alarm), self._folder.path / "alarms" / path.name
            saved.parent.mkdir(exist_ok=True)
            saved.write_bytes(content)
            with saved.parent.with_suffix(".jsonl").open("a") as log:
                log.write(
                    json.dumps({"input": f"alarms/{saved.name}", "model": self._options.kind, **facts}) + "\n"
                )
            self._alarms[key] = f"{alarm.call}: {alarm.reason}", saved

    def _summary(self) -> str:
        counts = f"{len(self._replayed):,} inputs replayed, alarms: {len(self._alarms):,}"
        lines = [f"Guard ({self._options.kind}): {counts}"]
        if self._unfinished:
            lines.append(
                f"Not watched to the end: {len(self._unfinished):,}. Of the first: {self._unfinished[0]}"
            )
        for gist, path in list(self._alarms.values())[:_MAX_LISTED]:
            lines += [f"Alarm: {gist}", f"  {path}"]
        return "\n".join(map(printable, lines))
