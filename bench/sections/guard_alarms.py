"""False alarms and set sizes over Debian's programs, and over what fuzzing finds."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import guarded_programs
from bench.cache import made_once, progress
from bench.errors import BenchError
from bench.fuzzers import WINZE_COMMAND
from bench.markdown import table
from bench.settings import Settings
from winze.guard.calls import KINDS

SECONDS_PER_COMMAND = 600
FUZZED = ("djpeg", "gzip -d", "xmllint -")


def measure(settings: Settings) -> str:
    rows = [row_for(command) for command in guarded_programs.commands()]
    fuzzed = [fuzzed_row(command, settings.seconds) for command in FUZZED]
    return "\n\n".join(
        [
            f"{len(rows)} programs, each under the four models with `--watch all`.",
            table(["program", "calls in its set", "not resolved", "calls checked", "alarms"], rows),
            f"`winze fuzz --guard stack` for {settings.seconds} s.",
            table(["program", "inputs replayed", "alarms"], fuzzed),
        ]
    )


def inputs() -> Path:
    return made_once("guard-inputs", Path(guarded_programs.__file__).read_text(), guarded_programs.prepare)


def row_for(command: str) -> list[str]:
    words = shlex.split(command)
    progress(f"Guarding {words[0]}")
    program = shutil.which(words[0], path=guarded_programs.SEARCH_PATH)
    if program is None:
        raise BenchError(f"{words[0]} is not installed")
    status, _ = outcome(words, [])
    # The strongest goes first, since its model serves the others.
    runs = [outcome(words, ["--model", kind, "--watch", "all"]) for kind in reversed(KINDS)]
    if {each for each, _ in runs} != {status}:
        raise BenchError(
            f"{command} exits with {status}, but under the guard with {[each for each, _ in runs]}"
        )
    model = json.loads(
        subprocess.check_output([WINZE_COMMAND, "guard", "show", program, "--json", "--watch", "all"])
    )
    alarms = sum(len(figures["alarms"]) for _, figures in runs)
    return [
        words[0],
        *map(str, (len(model["calls"]), len(model["unresolved"]), runs[0][1]["checked"], alarms)),
    ]


def outcome(words: Sequence[str], guard_options: Sequence[str]) -> tuple[int, dict]:
    """Run a command in a fresh folder, under the guard if it has options."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(inputs(), folder, dirs_exist_ok=True)
        report = folder / "guard.json"
        guard = [WINZE_COMMAND, "guard", "run", "--report-only", "--json", report, *guard_options, "--"]
        with (folder / "text").open() as text:
            process = subprocess.Popen(
                [*(guard if guard_options else ()), *words],
                cwd=folder,
                env={**os.environ, "PATH": guarded_programs.SEARCH_PATH, "LANG": "C.UTF-8"},
                stdin=text,
                stdout=subprocess.DEVNULL,
            )
        try:
            if words[0] == "nginx":
                browse(process)
            return process.wait(SECONDS_PER_COMMAND), json.loads(
                report.read_text()
            ) if report.exists() else {}
        finally:
            process.kill()


def browse(server: subprocess.Popen) -> None:
    """Fetch a file before and after a reload, then stop the server."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for then in (signal.SIGHUP, signal.SIGQUIT):
        fetched, deadline = 0, time.monotonic() + SECONDS_PER_COMMAND
        while fetched < 20 and server.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
            with contextlib.suppress(OSError):
                fetched += bool(direct.open(f"http://127.0.0.1:{guarded_programs.NGINX_PORT}/text").read())
        server.send_signal(then)


def fuzzed_row(command: str, seconds: int) -> list[str]:
    with TemporaryDirectory() as folder:
        fuzz = [WINZE_COMMAND, "fuzz", "--guard", "stack", "-V", str(seconds), "-o", f"{folder}/out"]
        subprocess.run([*fuzz, "--", *command.split()], check=True, stdout=subprocess.DEVNULL)
        found = Path(folder, "out/default")
        return [command, *(str(len(list(found.glob(f"{name}/id*")))) for name in ("queue", "alarms"))]
