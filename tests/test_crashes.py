"""From a campaign's crashes to its bugs: crashes, replay, shrink and distill."""

import hashlib
import json
import random
import subprocess
from functools import reduce
from operator import or_
from pathlib import Path

import pytest
from conftest import PROGRAMS
from hypothesis import given, settings
from hypothesis import strategies as st
from using import OUT, WINZE_CC, faults, quick_fuzz, seeds, stored, winze

from winze.errors import UsageError
from winze.fuzz.triage.distill import fewest
from winze.fuzz.triage.known import Known
from winze.fuzz.triage.sanitizers import read_report

PLANTED = {
    "write_null": "SIGSEGV",
    "read_far": "SIGSEGV",
    "divide": "SIGFPE",
    "check": "SIGABRT",
    "call_nowhere": "SIGSEGV",
    "copy_to_constant": "SIGSEGV",
    "descend": "stack-overflow",
    "spin": "hang",
}
EVERY_WAY = [bytes([road, bug, how]) for road in b"HLW" for bug in b"abcdefgh" for how in b"12"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def planted(build):
    return build("planted.c", "-O2", "-g")


def plant(inputs, *command):
    """Seeds that crash are stored however alike they are."""
    quick_fuzz("-i", seeds([b"fine", *inputs]), "-E", 1, "-t", 50, "--", *command)


def shell(command):
    return subprocess.run(["timeout", "0.5", "sh", "-c", command], capture_output=True).returncode


def test_a_search_finds_eight_planted_bugs(planted):
    quick_fuzz("-E", 60_000, "-t", 50, "--", planted)
    found = faults()
    assert {fault["function"]: fault["kind"] for fault in found} == PLANTED
    assert len(found) == 8
    source = (PROGRAMS / "planted.c").read_text().split("\n")
    lines = {fault["function"]: source[fault["line"] - 1] for fault in found}
    assert "memcpy" in lines["copy_to_constant"] and "/ zero" in lines["divide"]
    for fault in found:
        assert fault["reproduces"] and fault["file"].endswith("planted.c")
        assert "winze" not in fault["command"].replace(str(planted), "")
        assert shell(fault["command"]) not in (0, 1, 2, 126, 127)
    assert sum(fault["count"] for fault in found) == len(stored("crashes")) + len(stored("hangs"))


@pytest.mark.parametrize("flags", [("-O2", "-s"), ("-O1", "-g", "-no-pie")], ids=["stripped", "fixed"])
def test_each_bug_is_one_entry_however_it_is_reached(build, flags):
    plant([*EVERY_WAY, b"Ha1 and more"], build("planted.c", *flags), "@@")
    found = faults()
    assert sorted(fault["kind"] for fault in found) == sorted(PLANTED.values())
    assert sorted(fault["count"] for fault in found) == [6] * 7 + [7]
    assert {Path(fault["input"]).stat().st_size for fault in found} == {3}
    assert all(fault["function"] is None for fault in found) == ("-s" in flags)
    assert "8 distinct faults" in winze("crashes", "out").stdout


def test_recheck_known_faults_and_sarif():
    def compile_with(source, *flags):
        Path("a b.c").write_text(source)
        subprocess.run(["gcc", "-O1", "-g", *flags, "a b.c", "-o", "program"], check=True)

    source = (PROGRAMS / "planted.c").read_text()
    compile_with(source)
    plant([b"Ha1", b"Hc1", b"Hg1"], "./program")
    ids = {fault["function"]: fault["id"] for fault in faults()}
    compile_with("\n// moved\n" + source.replace("    sink++;", "    sink--;\n    sink++;"), "-DFIXED")
    after = faults("--recheck")
    assert {fault["function"]: fault["id"] for fault in after} == ids
    assert [fault["function"] for fault in after if not fault["reproduces"]] == ["divide"]
    listing = winze("crashes", "out", "--recheck").stdout
    assert (listing.count("[still failing]"), listing.count("[fixed]")) == (2, 1)
    (OUT / "faults.json").unlink()  # as in a new campaign
    assert {fault["id"] for fault in faults() if fault["reproduces"]} == {ids["write_null"], ids["descend"]}

    Path("known").write_text(f"# accepted\n{ids['write_null']}  a null pointer\n")
    run = json.loads(
        winze("crashes", "--sarif", "out", "--known", "known", "--fail-on-crash", status=1).stdout
    )
    results = {each["partialFingerprints"]["winzeFault/v1"]: each for each in run["runs"][0]["results"]}
    assert [bool(results[ids[name]]["suppressions"]) for name in ("write_null", "descend")] == [True, False]
    place = results[ids["write_null"]]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "a%20b.c"
    assert "write_null" in Path("a b.c").read_text().split("\n")[place["region"]["startLine"] - 1]

    quick_fuzz("-E", 1, "--fail-on-crash", "--known", "known", "--", "./program", status=1)
    Path("known").write_text(winze("crashes", "out", "--json").stdout)
    quick_fuzz("-E", 1, "--fail-on-crash", "--known", "known", "--", "./program")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_known_files_as_people_save_them(encoding):
    Path("known").write_text("# ours\r\n\r\n 0123456789AB, why\r\n0123456789ac-2\r\n", encoding)
    assert Known(Path("known")).ids == {"0123456789ab", "0123456789ac-2"}
    Path("known").write_text("0123456789ab\nSIGSEGV\n", encoding)
    with pytest.raises(UsageError, match="line 2"):
        Known(Path("known"))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_sanitizers_reports(build, monkeypatch, compiler):
    monkeypatch.setenv("WINZE_CC", compiler)
    harness = build(
        "sanitized.c", "-O1", "-fsanitize=fuzzer,address,undefined", f"-D{compiler}", compiler=WINZE_CC
    )
    seeds([b"o" * 12, b"uu", b"ll", b"ww", b"rr", b"mm", b"ok"])
    said = winze("replay", "in", "-m", 200, "-t", 20_000, "--", harness, status=1).stdout
    assert [line.split(" (")[0] for line in said.splitlines() if line[0] != " "] == [
        "in/0: heap-buffer-overflow in overflow",
        "in/1: heap-use-after-free in use_freed",
        "in/2: leak in leak",
        "in/3: undefined-behavior in wrap",
        "in/4: stack-overflow in recurse",
        "in/5: out-of-memory in hoard",
        "in/6: exit 0",
    ]


@settings(derandomize=True, max_examples=50)
@given(
    st.lists(
        st.sampled_from(
            [b"ERROR: ASanitizer: ", b"SUMMARY: ASanitizer: ", b"  #0 0x", b"1f ", b"\n", b"\xff"]
        )
    )
)
def test_any_output_can_be_read(pieces):
    report = read_report(b"".join(pieces))
    assert report is None or set(report.addresses) <= {0x1F}


def test_replay_with_a_campaign_and_under_gdb(planted):
    plant([b"Lc1"], planted)
    (crash,) = (OUT / "crashes").iterdir()
    assert "SIGFPE in divide" in winze("replay", crash, status=1).stdout
    assert "exit 0" in winze("replay", OUT / "queue").stdout
    assert "1 of" in winze("replay", "out", status=1).stderr
    assert "after --" in winze("replay", "in", status=2).stderr
    assert "missing" in winze("replay", "missing", "--", planted, status=2).stderr
    said = winze("replay", "--gdb", crash).stdout
    assert "SIGFPE" in said and "in low_road" in said


def test_shrink_keeps_the_fault_and_not_just_any(planted):
    """Dropping bytes from this one leads to other crashes, with other inputs as short."""
    Path("long").write_bytes(b"Wf1" + b"Ha1Lb2" * 500)
    winze("shrink", "-i", "long", "-o", "short", "--", planted, "@@")
    assert Path("short").read_bytes()[1:] == b"f0"
    for content, expected in {b"Hh1 a hang": b"Hh0", b"Hz1 no fault": b"H00"}.items():
        Path("long").write_bytes(content)
        winze("shrink", "-i", "long", "-o", "short", "-t", 100, "--", planted)
        assert Path("short").read_bytes() == expected
    assert "overwrite" in winze("shrink", "-i", "long", "-o", "./long", "--", planted, status=2).stderr


def test_distill_keeps_coverage_and_merges(planted):
    filler = random.Random(1)
    seeds(
        [bytes([road, 122, 48]) + filler.randbytes(size) for road in b"HLx" for size in range(40)] + [b"Ha1"]
    )
    assert "left out 1 input" in winze("distill", "-i", "in", "-o", "corpus", "--", planted).stderr
    kept = {path.name: path.read_bytes() for path in Path("corpus").iterdir()}
    assert kept == {hashlib.sha1(data).hexdigest(): data for data in (b"Hz0", b"Lz0")}
    Path("corpus", hashlib.sha1(b"Hz0").hexdigest()).rename("corpus/mine")
    winze("distill", "-i", "in", "-i", seeds([b"Hz0 again", b"x"], "more"), "-o", "corpus", "--", planted)
    assert sorted(path.read_bytes() for path in Path("corpus").iterdir()) == [b"Hz0", b"Lz0", b"x"]
    assert "itself" in winze("distill", "-i", "in", "-o", "in", "--", planted, status=2).stderr


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.integers(0, 4095), unique=True, max_size=20))
def test_a_cover_is_whole_and_has_nothing_spare(covers):
    chosen = fewest(covers)
    assert reduce(or_, chosen, 0) == reduce(or_, covers, 0)
    assert all(reduce(or_, set(chosen) - {each}, 0) != reduce(or_, chosen) for each in chosen)
