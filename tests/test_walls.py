"""What `winze walls` finds in programs whose walls are known by construction."""

import subprocess
from pathlib import Path

import pytest
from known_walls import BUILDS, SOURCES, Silent, build_known_wall, study, subject_of

import winze.run.modules
from winze.fuzz.dictionary import load_dictionaries
from winze.report.walls_text import wall_record
from winze.walls.breaking import break_walls
from winze.walls.kit import Kit

# docs/benchmarks.md lists these as not named rightly at -O2.
MISSED = {"checksum_luhn", "option_level", "state_never_set", "state_order"}
BY_NAME = {source.stem: source for source in SOURCES}


@pytest.fixture(autouse=True)
def plan_in_this_process(monkeypatch):
    """Starting Python again for each tiny program would take most of the time."""
    monkeypatch.setattr(winze.run.modules, "fill_cache_apart", lambda *arguments: None)


@pytest.fixture
def known(tmp_path):
    def build(name, compiler="gcc", *flags):
        wall = build_known_wall(BY_NAME[name], tmp_path, compiler, *flags)
        return wall, subject_of(wall.corpus, *wall.command)

    return build


@pytest.fixture
def corpus(tmp_path):
    def make(*inputs, name="corpus"):
        (tmp_path / name).mkdir()
        for number, data in enumerate(inputs):
            (tmp_path / name / str(number)).write_bytes(data)
        return tmp_path / name

    return make


def line_with(name, text):
    lines = (Path(__file__).parent / "programs" / name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


# Each program in one of the four builds. `bench/run walls-causes` runs them all.
@pytest.mark.parametrize("number", range(len(SOURCES)), ids=list(BY_NAME))
def test_a_wall_has_its_line_and_cause_and_a_guess_that_is_claimed_passes(known, tmp_path, number):
    name = SOURCES[number].stem
    builds = [each for each in BUILDS if name not in MISSED or "-O0" in each]
    wall, _ = known(name, *builds[number % len(builds)])
    is_named, fix = wall.judged(tmp_path / "kit")
    assert is_named
    assert fix is None or wall.is_passed_by(fix)


@pytest.mark.parametrize(
    ("name", "build", "expected"),
    [
        (
            "magic_word",
            BUILDS[1],
            {"wanted": 0xDEADBEEF, "bytes": [4, 5, 6, 7], "token": "efbeadde", "inputs": 2},
        ),
        ("magic_memcmp", BUILDS[3], {"wanted": "SQLite", "seen": ["hello,"], "bytes": list(range(6))}),
        ("magic_switch", BUILDS[3], {"wanted": ord("e"), "bytes": [0], "hides": ["behind"]}),
        ("range_window", BUILDS[3], {"condition": "1001 to 1009"}),
        ("length_minimum", BUILDS[0], {"wanted": 300, "bytes": []}),
    ],
)
def test_values_are_as_the_source_has_them(known, name, build, expected):
    record = wall_record(study(known(name, *build)[1]).walls[0], "")
    assert {key: record[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("option_getopt", "Pass -v."),
        ("option_local", "Pass --extended."),
        ("option_environment", "WALL_DEBUG"),
        ("state_member", "in log_in (state_member.c:"),
        ("length_exact", "137 bytes"),
        ("checksum_crc", "FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"),
    ],
)
def test_advice_names_what_to_change(known, name, words):
    assert words in max(study(known(name, "gcc", "-O0")[1]).walls, key=lambda each: each.behind).advice


@pytest.mark.parametrize("build", [BUILDS[0], BUILDS[3]], ids=str)
@pytest.mark.parametrize("flags", ["-fsanitize=address,undefined", "-fstack-protector-all"])
def test_inserted_checks_are_no_walls(known, build, flags):
    wall, subject = known("range_negative", *build, flags)
    assert [(each.location.line, each.cause) for each in study(subject).walls] == [(*wall.lines, "range")]


def test_the_standard_library_is_shown_only_on_request(known):
    wall, subject = known("magic_string", "gcc", "-O0")
    assert {each.location.file for each in study(subject).walls} == {str(wall.source)}
    assert any("std::" in each.location.function for each in study(subject, with_std=True).walls)


def test_a_stripped_program_has_addresses_and_causes(known):
    wall, subject = known("option_getopt", "gcc", "-O2", "-s", "-no-pie", "-fno-pie")
    top = study(subject).walls[0]
    assert (top.location.file, top.cause, top.location.module) == (None, "option", wall.source.stem)
    assert "Pass -v." in top.advice
    assert top.location.address in top.context


def test_walls_rank_by_what_each_alone_hides_and_the_impassable_come_last(build, corpus):
    walls = study(subject_of(corpus(b"hello, world"), build("rooms.c", "-O0", "-g"))).walls
    marks = ["large room", "small room", "a setting", "no memory"]
    assert [each.location.line for each in walls if each.behind > 5] == [
        line_with("rooms.c", each) for each in marks
    ]


def test_a_branch_that_an_empty_or_crashing_input_takes_is_no_wall(build, corpus):
    program, lines = (
        build("rooms.c", "-O0", "-g"),
        {line_with("rooms.c", each) for each in ("empty", "abort")},
    )
    for name, more, expected in (("plain", [], lines), ("more", [b"", b"!!!!"], set())):
        walls = study(subject_of(corpus(b"hello, world", *more, name=name), program)).walls
        assert lines & {each.location.line for each in walls} == expected


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_what_another_target_passes_is_no_wall_and_what_none_reaches_is_listed(build, corpus, level):
    first = subject_of(corpus(b"hello, world"), build("rooms.c", "-O0", "-g"))
    second = subject_of(corpus(b"hello, LARGE", name="other"), build("rooms.c", level, "-g", "-DSECOND"))
    findings = study(first, second)
    lines = [each.location.line for each in findings.walls]
    assert line_with("rooms.c", "large room") not in lines
    assert lines.count(line_with("rooms.c", "small room")) == 1
    assert {each.location.function for each in findings.unreached} == {"small", "setting", "recover"}


def test_a_wall_behind_a_checksum_is_explained_and_its_fix_has_the_checksum_right(build, corpus, tmp_path):
    program, body = build("sealed.c", "-O1", "-g"), b"some plain text"
    subject = subject_of(corpus(body + sum(body).to_bytes(2, "little"), b"no sum here at all"), program)
    findings = study(subject)
    top = findings.walls[0]
    assert (top.cause, top.values.offsets, top.values.token) == ("magic", [4, 5, 6, 7], b"MARK")
    kit = Kit(tmp_path / "kit", [])
    break_walls([subject], findings, kit, Silent(), 0, 0)
    assert subprocess.run([program], input=top.fix.read_bytes(), capture_output=True).stdout == b"marked\n"
    assert b"MARK" in load_dictionaries([str(kit.dictionary)])


@pytest.mark.parametrize("name", ["state_order", "state_machine", "magic_loop", "magic_letters"])
def test_the_search_breaks_what_no_guess_does(known, tmp_path, name):
    wall, subject = known(name, "gcc", "-O0")
    findings = study(subject)
    top = findings.walls[0]
    del findings.walls[1:]
    break_walls([subject], findings, Kit(tmp_path / "kit", []), Silent(), 600, 1)
    assert wall.is_passed_by(top.fix)
