"""The quality of the search: one obstacle at a time, with fixed seeds and a budget in runs."""

import subprocess

import pytest
from searching import is_crash, search, target

SEEDS = (1, 2, 3)
BUDGETS = {  # guessing would take billions of runs
    **dict.fromkeys(("little", "big", "masked", "strings", "switched"), 50_000),
    **dict.fromkeys(("linear", "decimal", "sized", "tied", "nested", "keyword"), 500_000),
    **dict.fromkeys(("close_by", "messages"), 10_000_000),
}


def crashes(command, data):
    return subprocess.run(command, input=data, capture_output=True).returncode < 0


def solves(command, runs, **options):
    finds, _ = search(target(*command), runs, until=is_crash, **options)
    return any(is_crash(find) and find.runs <= runs and crashes(command, find.data) for find in finds)


@pytest.mark.parametrize(("compiler", "level"), [("gcc", "-O2"), ("clang", "-O0")])
@pytest.mark.parametrize("puzzle", BUDGETS)
def test_puzzle(build, puzzle, compiler, level):
    program = build("puzzles.c", level, compiler=compiler)
    assert [seed for seed in SEEDS if not solves([program, puzzle], BUDGETS[puzzle], seed=seed)] == []


def test_lengths_stay_true_when_an_input_grows(build):
    start = b"\x08\0\0\0\x04\0\0\0abcdENDS"
    command = [build("puzzles.c", "-O2"), "lengths"]
    assert all(solves(command, 1_000_000, seed=seed, seeds=[start]) for seed in SEEDS)


def test_a_dictionary_is_used(build):
    command = [build("puzzles.c", "-O2"), "given"]
    assert solves(command, 100_000, tokens=["zx81é".encode()])
    assert not solves(command, 100_000)


@pytest.mark.parametrize("flags", [(), ("-DHAND_WRITTEN",)])
@pytest.mark.parametrize(("compiler", "level"), [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O3")])
def test_a_password(build, flags, compiler, level):
    program = build("password.c", level, *flags, compiler=compiler)
    assert [seed for seed in SEEDS if not solves([program], 100_000, seed=seed)] == []


def test_a_jpeg_grows_from_hello():
    def is_image(find):
        return find.exit_status in (0, 2)

    finds, mode = search(target("djpeg"), 10_000_000, until=is_image)
    image = next(filter(is_image, finds)).data
    assert mode == "rewind"
    assert subprocess.run(["djpeg"], input=image, capture_output=True).stdout[:2] in (b"P5", b"P6")
