"""`winze fuzz` takes binaries as other tools built them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from winze.probes.choice import Choice
from winze.probes.plan import plan, plan_name

BIN = Path(sys.executable).parent


def fuzz(folder, *words, status=0):
    command = [BIN / "winze", "fuzz", "-o", folder / "out", "-j", "1", "-s", "1", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == status, done.stdout + done.stderr
    figures = folder / "out/default/figures.json"
    return done.stderr, json.loads(figures.read_text()) if figures.exists() else {}


def crash_in(folder):
    (crash,) = (folder / "out/default/crashes").glob("id:*")
    return crash.read_bytes()


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        (str(BIN / "winze-cc"), ["-fsanitize=fuzzer"]),
        ("clang", ["-fsanitize=fuzzer", "-s"]),
    ],
    ids=["winze-cc", "stripped libFuzzer"],
)
def test_a_harness_without_an_initializer_is_fuzzed_in_batches(build, tmp_path, compiler, flags):
    program = build("gate.c", "-O1", *flags, compiler=compiler)
    _, figures = fuzz(tmp_path, "--until", "crash", "-E", "200000", "--", program)
    assert figures["mode"] == "harness"
    assert crash_in(tmp_path).startswith(b"gate")


def test_a_leak_in_a_libfuzzer_binary_is_a_crash(build, tmp_path):
    program = build("gate.c", "-O1", "-DLEAKS", "-fsanitize=fuzzer,address", compiler="clang")
    _, figures = fuzz(tmp_path, "--until", "crash", "-E", "200000", "--", program)
    assert figures["mode"] == "harness"
    assert crash_in(tmp_path).startswith(b"gate")


def test_a_plugin_gets_probes(plugin_host, tmp_path):
    fuzz(tmp_path, "--until", "crash", "-E", "50000", "--", plugin_host)
    assert crash_in(tmp_path).startswith(bytes.fromhex("d9215c7e"))


def test_functions_without_probes_are_named(build, tmp_path):
    said, _ = fuzz(tmp_path, "-E", "10", "--", build("by_hand.c", "-O1", "-DREADS_INPUT"))
    assert re.search(r"no probes in .*own_address, skips_prefix", said)


def test_only_and_ignore_choose_the_code(build, tmp_path):
    program = build("awkward.c", "-O2", "-g")
    whole, only, ignored, by_path = (
        plan(program, plan_name(program, choice), choice).facts.edges
        for choice in (
            Choice(),
            Choice(only=("with_*",)),
            Choice(ignore=("with_*",)),
            Choice(only=("programs/",)),
        )
    )
    assert 0 < only < by_path < whole == only + ignored


def test_a_choice_that_matches_nothing_gets_the_nearest_names(build, tmp_path):
    said, _ = fuzz(tmp_path, "--only", "mian", "--", build("doors.c", "-O1", "-fno-builtin"), status=2)
    assert "No library, source file or function matches mian" in said
    assert "\n  main" in said


@pytest.mark.parametrize(("sanitizer", "mode"), [("address", "fork"), ("undefined", "rewind")])
def test_a_sanitizers_library_is_not_mapped(build, tmp_path, sanitizer, mode):
    # The name makes it a program that no cache has seen.
    program = build("doors.c", "-O1", f"-fsanitize={sanitizer}", f"-Wl,-soname,{tmp_path}")
    said, figures = fuzz(tmp_path, "-E", "20", "--", program)
    (mapping,) = [line for line in said.splitlines() if "Mapping" in line]
    assert program.name in mapping
    assert "san.so" not in mapping
    assert figures["mode"] == mode
