"""The commands as a user runs them, in the test's own folder."""

import contextlib
import json
import os
import subprocess
import sys
import time
import traceback
from pathlib import Path

WINZE = Path(sys.executable).with_name("winze")
PATIENCE = 180  # seconds; the first start compiles
WINZE_CC = WINZE.with_name("winze-cc")
OUT = Path("out/default")


def forked(*words):
    """Start winze in a copy of this process, which spares it the second that loading the search takes."""
    import winze.cli.fuzz
    import winze.fuzz.search
    import winze.fuzz.triage.review
    import winze.fuzz.worker  # noqa: F401
    from winze.cli.main import main

    if pid := os.fork():
        return pid
    status = 99
    try:
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1)
        os.dup2(log, 2)
        sys.argv = ["winze", *map(str, words)]
        status = main()
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(status)


def quick_fuzz(*words, status=0):
    """Return all that it said."""
    ending = os.waitpid(forked("fuzz", "-o", "out", "-j", 1, "-s", 1, "-V", PATIENCE, *words), 0)[1]
    said = Path("log").read_text(errors="surrogateescape")
    assert os.waitstatus_to_exitcode(ending) == status, said
    return said


def run(*command, status=0, stdin=subprocess.DEVNULL):
    done = subprocess.run(
        [*map(str, command)], stdin=stdin, capture_output=True, errors="surrogateescape", timeout=PATIENCE
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def winze(*words, status=0):
    return run(WINZE, *words, status=status)


def fuzz(*words, status=0):
    return winze("fuzz", "-o", "out", "-j", 1, "-s", 1, *words, status=status)


def figures(folder="out"):
    return json.loads(winze("status", folder, "--json").stdout)


def faults(*words):
    return json.loads(winze("crashes", "out", "--json", *words).stdout)


def seeds(files, folder="in"):
    Path(folder).mkdir(parents=True)
    for name, content in files.items() if isinstance(files, dict) else enumerate(files):
        Path(folder, str(name)).write_bytes(content)
    return folder


def stored(folder="queue", campaign=OUT):
    return {path.name: path.read_bytes() for path in sorted((campaign / folder).glob("id:*"))}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes_here():
    """Workers and targets all inherit the test's own working folder."""
    found = set()
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cwd").readlink() == Path.cwd():
                found.add(int(entry.name))
    return found - {os.getpid()}


@contextlib.contextmanager
def running(*words, campaign=OUT, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    command = [WINZE, "fuzz", "-o", "out", *map(str, words)]
    with subprocess.Popen(command, text=True, start_new_session=True, **streams) as process:
        try:
            eventually(lambda: process.poll() is not None or (campaign / "fuzzer_stats").exists())
            assert process.poll() is None, process.communicate()
            yield process
        finally:
            process.kill()
