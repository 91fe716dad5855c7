"""`winze trace` as a user runs it."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import callgrind
import pytest

WINZE = Path(sys.executable).with_name("winze")
SOURCE = (Path(__file__).parent / "programs/stalls.cc").read_text().splitlines()
INSERT, INSERT_SYMBOL = "ui::TextField::insert(int, char)", "_ZN2ui9TextField6insertEic"
OUT = Path("new/out")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stalls(build):
    return build("stalls.cc", "-O0", "-g", compiler="g++")


def trace(*words, status=3):
    done = subprocess.run([WINZE, "trace", "-o", OUT, *words], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def blocks():
    return json.loads((OUT / "trace.json").read_text())["blocks"]


def last_block():
    return max(blocks(), key=lambda block: block["last"] or 0)


def line_of(comment):
    (number,) = (number for number, text in enumerate(SOURCE, 1) if text.endswith(f"// {comment}"))
    return number


def test_the_report_has_counts_orders_and_lines(stalls):
    done = trace("--", stalls)
    assert done.stdout == "done\n"
    assert {block["count"] for block in blocks() if block["line"] == line_of("every fourth")} == {25, 100}
    (wall,) = (block for block in blocks() if block["line"] == line_of("behind a wall"))
    assert (wall["function"], wall["count"], wall["first"], wall["last"]) == (INSERT, 0, None, None)

    ran = sorted((block for block in blocks() if block["count"]), key=lambda block: block["first"])
    assert [block["first"] for block in ran] == sorted(b["last"] for b in ran) == list(range(1, len(ran) + 1))
    assert [block["first_seconds"] for block in ran] == sorted(block["first_seconds"] for block in ran)
    functions = list(dict.fromkeys(block["function"] for block in ran))
    assert functions[functions.index("main") :][:4] == [
        "main",
        INSERT,
        INSERT.replace("int, char", "char const*"),
        "finish",
    ]

    report = (OUT / "bblockReport.txt").read_text()
    assert (
        report.index("The last new block appeared")
        < report.index("Seen Order")
        < report.index("Last Visited Order")
    )
    assert re.search(rf"never +- +0 +{wall['address']:#x} +stalls.cc:{wall['line']}\n", report)
    assert (OUT / "main_cfg.dot").exists()
    assert not list(OUT.glob("*.svg"))
    assert not list(OUT.glob("*unused*"))


def test_a_graph_shows_source_as_text_and_sets_apart_what_never_ran(stalls):
    done = trace("-f", INSERT, "--", stalls)
    assert done.stderr.startswith("\nThe program exited with status 3")
    assert {path.name for path in OUT.glob("*_cfg.*")} == {
        f"{INSERT_SYMBOL}_cfg.{kind}" for kind in ("dot", "svg")
    }
    groups = ElementTree.parse(OUT / f"{INSERT_SYMBOL}_cfg.svg").findall("./{*}g/{*}g")
    dashed = {
        " ".join("".join(g.itertext()).split()): g.find("*[@stroke-dasharray]") is not None for g in groups
    }
    assert [look for text, look in dashed.items() if r'puts("<b>&amp; \"never\" \\l");' in text] == [True]
    assert [look for text, look in dashed.items() if "never taken" in text] == [True]
    assert {look for text, look in dashed.items() if text.endswith(" 75")} == {False}


def test_another_trace_replaces_only_its_own_files(stalls):
    trace("--", stalls)
    (OUT / "mine_cfg.dot").write_text("kept")
    trace("--only", "main", "--", stalls)
    assert {path.name for path in OUT.glob("*_cfg.dot")} == {"main_cfg.dot", "mine_cfg.dot"}
    assert "would replace" in trace("-i", OUT / "bblockReport.txt", "--", stalls, status=2).stderr


@pytest.mark.parametrize(("ending", "status"), [("crash", 128 + signal.SIGSEGV), ("_exit", 9)])
def test_the_report_is_whole_after_a_sudden_end(stalls, ending, status):
    trace("--", stalls, ending, status=status)
    assert last_block()["function"] == "finish"
    assert (last_block()["line"] == line_of("the crash")) == (ending == "crash")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_report_is_whole_after_an_interrupt(stalls, number):
    with subprocess.Popen(
        [WINZE, "trace", "-o", OUT, "--", stalls, "wait"], stdout=subprocess.PIPE
    ) as tracing:
        assert tracing.stdout.readline() == b"waiting\n"
        tracing.send_signal(number)
    assert tracing.returncode == 128 + number
    assert last_block()["function"] == "finish"


def test_a_filter_file_chooses_the_functions(stalls):
    Path("filter.csv").write_bytes(f"\ufeffFunction\r\n{INSERT},finish\r\nelsewhere\r\n".encode())
    assert "Nothing matches elsewhere" in trace("-i", "filter.csv", "--", stalls).stderr
    assert {block["function"] for block in blocks()} == {INSERT, "finish"}


def test_a_wrong_name_stops_the_run_and_gets_the_nearest(stalls):
    done = trace("-f", "TextField::insret", "--", stalls, status=2)
    assert done.stdout == ""
    assert "The nearest names:\n  ui::TextField::insert(" in done.stderr


def test_an_inlined_function_leads_to_its_host(stalls):
    assert "exists only inlined" in trace("-f", "note", "--", stalls).stderr
    assert {block["function"] for block in blocks()} == {INSERT}


def test_a_debug_file_is_found_by_build_id(stalls, monkeypatch):
    subprocess.run(["strip", "-o", "bare", stalls], check=True)
    trace("--", "./bare")
    assert {block["line"] for block in blocks()} == {None}
    assert 25 in {block["count"] for block in blocks()}

    build_id = re.search(r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", stalls], text=True))[1]
    debug = Path("debug/.build-id", build_id[:2], f"{build_id[2:]}.debug")
    debug.parent.mkdir(parents=True)
    subprocess.run(["objcopy", "--only-keep-debug", stalls, debug], check=True)
    monkeypatch.setenv("WINZE_DEBUG_PATH", "debug")
    trace("--", "./bare")
    assert {block["function"] for block in blocks() if block["line"] == line_of("behind a wall")} == {INSERT}


def test_a_libfuzzer_binary_is_traced_while_it_fuzzes(build):
    program = build("gate.c", "-O1", "-fsanitize=fuzzer,address", compiler="clang")
    done = trace("--", program, "-runs=50", "-seed=1", status=0)
    assert "Done 50 runs" in done.stderr
    entry = next(block for block in blocks() if block["function"] == "LLVMFuzzerTestOneInput")
    assert entry["count"] == 50
    assert not [block for block in blocks() if block["function"].startswith(("fuzzer::", "__asan"))]


def test_a_library_that_is_opened_twice_adds_up(plugin_host, monkeypatch):
    command = [WINZE, "trace", "-o", OUT, "--lib", "libplugin.so", "-f", "judge", "--", plugin_host]
    subprocess.run(command, input=b"hello", check=True)
    assert (blocks()[0]["module"], blocks()[0]["count"]) == ("libplugin.so", 2)


def test_functions_that_cannot_be_rewritten_are_listed(build):
    trace("--", build("by_hand.c", "-O1"), status=0)
    left = (OUT / "bblockReport.txt").read_text().partition("Left As They Are")[2]
    assert re.search(r"own_address .*: it reads its own address", left)
    assert re.search(r"skips_prefix .*: it jumps into the middle of an instruction", left)


def test_counts_in_a_stock_library_equal_callgrinds(tmp_path):
    Path("in.ppm").write_bytes(b"P6 40 40 255\n" + bytes(index * index % 251 for index in range(4800)))
    subprocess.run(["cjpeg", "-progressive", "-outfile", "in.jpg", "in.ppm"], check=True)
    command = [shutil.which("djpeg"), "-outfile", "/dev/null", "in.jpg"]
    trace("--lib", "libjpeg", "--only", "libjpeg", "--ignore", "djpeg", "--", *command, status=0)
    profile = callgrind.instruction_counts(command, tmp_path / "profile")
    (theirs,) = (counts for path, counts in profile.items() if path.name.startswith("libjpeg.so"))
    # Callgrind credits .init and .fini to no module.
    ours = {b["address"]: b["count"] for b in blocks() if min(theirs) <= b["address"] <= max(theirs)}
    assert sum(map(bool, ours.values())) > 800
    assert ours == {address: theirs[address] for address in ours}


@pytest.mark.parametrize("flags", [("gcc", "-O2"), ("clang", "-O2"), ("gcc", "-O0")])
def test_both_orders_are_those_of_the_run(build, flags):
    """The program prints each step as it takes it, and each step is a block with a line of its own."""
    done = trace("--", build("wander.c", "-g", flags[1], compiler=flags[0]), status=0)
    steps = [int(word) for word in done.stdout.split()]
    ours = [block for block in blocks() if block["function"].startswith("wander") and block["line"] in steps]
    for rank, taken in [("first", steps), ("last", steps[::-1])]:
        ranked = sorted(
            (b for b in ours if b["count"]), key=lambda block: block[rank], reverse=rank == "last"
        )
        assert list(dict.fromkeys(block["line"] for block in ranked)) == list(dict.fromkeys(taken))


def test_a_glob_for_libraries_leaves_libc_alone():
    trace("--lib", "*", "--", "/usr/bin/false", status=1)
    assert {block["module"] for block in blocks()} == {"false"}
