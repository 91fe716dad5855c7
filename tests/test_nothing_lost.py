"""What has cost users of other fuzzers their results. test_fuzz_command.py has the full disk and lock."""

import json
import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest
from using import (
    OUT,
    WINZE_CC,
    eventually,
    faults,
    figures,
    forked,
    processes_here,
    quick_fuzz,
    run,
    seeds,
    stored,
    winze,
)

from winze.fuzz.screen import MAX_UNSCREENED
from winze.run.confine import ConfinedProcess, Limits
from winze.run.confine.family import send


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def unruly(build):
    return build("unruly.c", "-O1", "-g", "-w", "-fno-builtin")


def children(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_fifty_kills_at_random_moments():
    command = ("-i", seeds([b"<a b='c'>d</a>"]), "--", "xmlwf", "@@")
    moments, known = random.Random(1), {}
    for kill in range(50):
        Path("log").write_text("")
        pid = forked("fuzz", "-o", "out", "-j", 1, *command)
        if kill % 5 == 4:  # however slow the machine, these fall among the finds
            eventually(lambda: "Mode:" in Path("log").read_text())
        time.sleep(moments.uniform(0, 0.3))
        os.kill(pid, signal.SIGKILL)
        assert os.waitpid(pid, 0)[1] == signal.SIGKILL, Path("log").read_text()
        eventually(lambda: not processes_here())
        assert known.items() <= (known := stored()).items()
    quick_fuzz("-E", 1, *command)
    assert [int(name[3:9]) for name in stored()] == list(range(len(stored())))
    assert known.items() <= stored().items() and len(set(known.values())) == len(known) > 1


def test_the_corpus_carries_over_a_rebuild(build):
    for level in ("-O0", "-O2"):
        before = stored()
        Path("program").write_bytes(build("doors.c", level, "-fno-builtin").read_bytes())
        Path("program").chmod(0o755)
        said = quick_fuzz("-E", 3000, "--", "./program")
    assert len(before) > 2 and before.items() <= stored().items() and f"from {len(before)} inputs" in said


def test_no_crash_starts_a_core_handler(tmp_path):
    """The kernel pipes a core to its handler at every limit but 1 (fs/coredump.c)."""
    with ConfinedProcess("/bin/sleep", ["sleep", "100"], {}, {}, tmp_path, Limits()) as process:
        assert resource.prlimit(process.pid, resource.RLIMIT_CORE) == (1, 1)


@pytest.mark.parametrize(
    "habit",
    [
        *("drains", "drains @@", "deletes @@", "renames @@", "overwrites @@", "floods", "leaks", "leaves"),
        *("naps", "sleeps", "ignores", "forks", "scribbles"),
    ],
)
def test_a_bad_habit_does_not_hide_the_bug(unruly, habit):
    given = seeds([b"hello", b"x\xff", b"x\x01", b"x\0"] if habit == "scribbles" else [b"hello", b"x"])
    quick_fuzz(
        "-i",
        given,
        "-t",
        200,
        "-x",
        seeds([b"BUG!"], "words"),
        "--until",
        "exit=9",
        "-E",
        300,
        "--",
        unruly,
        *habit.split(),
        status=1,
    )
    assert not processes_here()
    assert any(data.startswith(b"BUG!") for data in stored("crashes").values())
    assert b"hello" in stored().values() and not any(b"spoilt" in data for data in stored().values())
    if habit != "scribbles":  # which may end in any way
        assert all(data.startswith(b"BUG!") for data in stored("crashes").values())
        assert (b"x" in stored("hangs").values()) == (habit in ("sleeps", "ignores", "forks"))
    if habit in ("drains", "deletes @@", "renames @@", "overwrites @@", "leaks"):
        assert figures()["mode"] == "rewind"  # none of these is taken for instability


def test_suspending_or_throttling_makes_no_false_hangs(unruly):
    pid = forked("fuzz", "-o", "out", "-j", 1, "-t", 100, "--", unruly, "toils")
    eventually((OUT / "fuzzer_stats").exists)
    (worker,) = children(pid)
    for also_targets, stopped, going in [(False, 0.3, 0.1), (True, 0.3, 0.1), *[(True, 0.03, 0.001)] * 30]:
        frozen = [worker, pid, *(processes_here() if also_targets else ())]
        for number, order, seconds in ((signal.SIGSTOP, 1, stopped), (signal.SIGCONT, -1, going)):
            for each in frozen[::order]:
                send(each, number)
            time.sleep(seconds)
    os.kill(pid, signal.SIGTERM)
    assert os.waitpid(pid, 0)[1] == 0 and not stored("hangs")


def test_a_worker_that_dies_is_replaced_but_not_for_ever(unruly):
    pid = forked("fuzz", "-o", "out", "-j", 1, "--", unruly, "drains")

    def runs():
        path = OUT / "figures.json"
        return json.loads(path.read_text())["runs"] if path.exists() else 0

    def living():
        return [each for each in children(pid) if each in processes_here()]

    eventually(runs)
    os.kill(*living(), signal.SIGKILL)
    eventually(lambda: "Another takes its place" in Path("log").read_text())
    enough = runs() * 2
    eventually(lambda: runs() > enough)
    for _ in range(3):
        eventually(living)
        os.kill(worker := living()[0], signal.SIGKILL)
        eventually(lambda worker=worker: worker not in processes_here())
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 3
    assert "Workers keep dying" in Path("log").read_text()
    eventually(lambda: not processes_here())


def test_many_seeds_are_sorted_in_batches(unruly):
    seeds([b"%d" % number for number in range(4 * MAX_UNSCREENED)] + [b"BUG! among them"])
    for _ in range(2):
        assert "cover all that the rest do" in quick_fuzz("-i", "in", "-E", 1, "--", unruly, "drains")
        assert 1 <= len(stored()) <= 3 and [*stored("crashes").values()] == [b"BUG! among them"]


def test_odd_names_and_escapes_stay_text(unruly, monkeypatch):
    odd = "a b,'c\"\n\udcff$(d)\x1b[2J"
    Path(odd).mkdir()
    program = Path(odd, odd).absolute()
    program.write_bytes(unruly.read_bytes())
    program.chmod(0o755)
    quick_fuzz("-i", seeds({odd: b"BUG!", "fine": b"a"}), "-e", "txt", "-E", 1, "--", program, odd, "@@")
    (fault,) = faults()
    assert (fault["function"], fault["reproduces"]) == ("main", True)
    assert run("sh", "-c", fault["command"] + "; echo $?").stdout == "134\n"
    for words, status in [
        (("crashes", "out"), 0),
        (("crashes", "out", "--sarif"), 0),
        (("replay", "in", "--", program, odd), 1),
        (("shrink", "-i", f"in/{odd}", "-o", f"{odd}/small", "--", program, odd), 0),
        (("distill", "-i", "in", "-o", f"{odd}/corpus", "--", program, odd), 0),
    ]:
        done = winze(*words, status=status)
        assert "\x1b" not in done.stdout + done.stderr


def test_a_crash_that_needs_earlier_runs_is_kept_apart(build):
    quick_fuzz(
        "-E",
        20_000,
        "--fail-on-crash",
        "--",
        build("harness.c", "-O1", "-fsanitize=fuzzer", "-DWEARS_OUT", compiler=WINZE_CC),
    )
    assert not stored("crashes")
    (fault,) = faults()
    assert (fault["status"], fault["reproduces"], fault["function"]) == ("stateful", False, "wear")
