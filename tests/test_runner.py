"""Runs in one process must end as runs in fresh ones do, and hide no fault."""

import random
import sys
from pathlib import Path

import numpy as np
import pytest
from searching import is_crash, search, target

from winze.binary.template import Compare
from winze.errors import TargetError
from winze.probes import plan
from winze.run.confine import Limits
from winze.run.protocol import CONSTANTS, ENDLESS_FUEL, EXITED, FIRST_COUNTER, STRUCTS
from winze.run.runner import FRESH, PLAIN, SEARCH, Runner

WINZE_CC = Path(sys.executable).with_name("winze-cc")


def test_python_agrees_with_the_protocol_header():
    assert STRUCTS["plan"] == plan.PLAN_HEADER and STRUCTS["slots"] == plan.SLOTS
    assert CONSTANTS["KIND_SHIFT"] == plan.KIND_SHIFT
    assert all(CONSTANTS[name] == Compare[name] for name in ("STRINGS", "BOUNDED_STRINGS", "MEMORY"))


@pytest.mark.parametrize(
    ("arguments", "mode"),
    [
        *(
            (habit, "rewind")
            for habit in ("plain", "reads-on", "frees", "grows", "leaks", "closes", "signals", "atexit")
        ),
        *((habit, "rewind") for habit in ("maps", "maps @@", "plain @@", "plain /dev/stdin", "deletes @@")),
        *((habit, "rewind") for habit in ("handles-children", "ignores-children")),
        ("threads", "fork"),
        ("forks", "fork"),
    ],
)
def test_no_run_sees_a_trace_of_another(build, arguments, mode):
    program = build("habits.c", "-O1", "-pthread", "-lm")
    chance = random.Random(1)
    inputs = [chance.randbytes(chance.randrange(300)) for _ in range(300 if mode == "fork" else 3000)]
    with Runner(target(program, *arguments.split())) as runner:
        for _ in runner.run(SEARCH, runner.memory.load(inputs), 0, ENDLESS_FUEL):
            pass
        endings = runner.memory.runs[: len(inputs)][["ending", "status"]].tolist()
        assert endings == [(EXITED, sum(data) % 100) for data in inputs]
        assert (runner.mode, bool(runner.reason)) == (mode, mode == "fork")
        assert runner.run_one(FRESH, inputs[0]).status == sum(inputs[0]) % 100


def counts(runner, outcome):
    dense = np.zeros(runner.modules.counters, np.int64)
    dense[outcome.counters] = outcome.counts
    return dense[FIRST_COUNTER:]


@pytest.mark.parametrize(("command", "runs"), [("djpeg", 60_000), ("gif2rgb", 30_000), ("xmllint @@", 8_000)])
def test_rewinding_gives_the_coverage_and_status_of_forking(command, runs):
    """A fresh process also runs the prelude, which adds the same to every input's counts."""
    finds, mode = search(target(*command.split()), runs)
    queue = [find.data for find in finds if find.folder == "queue"]
    assert mode == "rewind" and len(queue) > 50
    with Runner(target(*command.split())) as runner:
        prelude = None
        for data in queue:
            rewound, forked, plain = (runner.run_one(role, data) for role in (SEARCH, FRESH, PLAIN))
            assert (
                (rewound.ending, rewound.status) == (forked.ending, forked.status) == (EXITED, plain.status)
            )
            difference = counts(runner, forked) - counts(runner, rewound)
            prelude = difference if prelude is None else prelude
            assert np.array_equal(difference, prelude) and difference.min() == 0, data
        assert runner.mode == "rewind"


VERDICTS = {
    b"R": "heap-buffer-overflow",
    b"F": "heap-use-after-free",
    b"L": "leaked",
    b"U": "signed integer overflow",
}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("flags", "mode", "letters"),
    [
        ("-fsanitize=fuzzer,address,undefined", "harness", b"RFLU"),
        ("-fsanitize=address,undefined -DMAIN", "fork", b"RFLU"),
        ("-fsanitize=undefined -DMAIN", "rewind", b"U"),
    ],
)
def test_speed_hides_no_fault(build, monkeypatch, compiler, flags, mode, letters):
    monkeypatch.setenv("WINZE_CC", compiler)
    program = build("faults.c", "-O1", *flags.split(), f"-DBY_{compiler}", compiler=WINZE_CC)
    said = {}

    def has_all(find):
        if is_crash(find):
            said[find.data[:1]] = find.message
        return len(said) == len(letters)

    _, used = search(target(program), 20_000, until=has_all, seeds=[b"Oops"])
    assert used == mode
    assert {letter: VERDICTS[letter] in message for letter, message in said.items()} == {
        bytes([letter]): True for letter in letters
    }


@pytest.mark.parametrize(
    ("word", "overrun"), [(b"SPIN", "time"), (b"WAIT", "time"), (b"STOP", "time"), (b"GROW", "memory")]
)
@pytest.mark.parametrize("role", [SEARCH, FRESH, PLAIN])
def test_a_run_that_overruns_is_ended_and_the_next_is_whole(build, word, overrun, role):
    program = build("doors.c", "-O1", "-fno-builtin", "-DHANGS")
    limits = {"timeout_ms": 100 if overrun == "time" else 20_000, "limits": Limits(memory_mb=100)}
    with Runner(target(program, **limits)) as runner:
        assert runner.run_one(role, word).overrun == overrun
        after = runner.run_one(role, b"OPEN")
        assert after.exited and after.status == 0


@pytest.mark.parametrize(
    ("command", "seed", "expected"),
    [
        (["true"], b"hello", "never reads its input"),
        (["cat", "/dev/null", "--", "@@x"], b"hello", "never reads its input"),
        (["doors", "-DCRASHES"], b"BOOM", "crashes on every seed"),
        (["doors", "-DHANGS"], b"WAIT", "more than 100 ms on every seed"),
        (["tee", "denied"], b"hello", "--allow-write"),
    ],
)
def test_a_useless_campaign_is_stopped_at_once(build, tmp_path, monkeypatch, command, seed, expected):
    monkeypatch.chdir(tmp_path)
    if command[0] == "doors":
        command = [build("doors.c", "-O1", "-fno-builtin", command[1])]
    with pytest.raises(TargetError, match=expected):
        search(target(*command, timeout_ms=100), 1, seeds=[seed])
    assert not Path("denied").exists()
