"""`winze fuzz` takes binaries as other tools built them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent


def fuzz(folder, *words):
    command = [BIN / "winze", "fuzz", "-o", folder / "out", "-j", "1", "-s", "1", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stderr, json.loads(
        subprocess.check_output([BIN / "winze", "status", folder / "out", "--json"])
    )


@pytest.mark.parametrize(
    ("compiler", "sanitizers"),
    [(str(BIN / "winze-cc"), "fuzzer"), ("clang", "fuzzer"), ("clang", "fuzzer,address")],
    ids=["winze-cc", "libFuzzer", "libFuzzer with ASan"],
)
def test_a_harness_without_an_initializer_is_fuzzed_in_batches(build, tmp_path, compiler, sanitizers):
    program = build("gate.c", "-O1", f"-fsanitize={sanitizers}", compiler=compiler)
    _, figures = fuzz(tmp_path, "--until", "crash", "-E", "200000", "--", program)
    assert figures["mode"] == "harness"
    (crash,) = (tmp_path / "out/default/crashes").glob("id:*")
    assert crash.read_bytes().startswith(b"gate")


@pytest.mark.parametrize(
    ("sanitizer", "mode"), [("address", "fork"), ("leak", "fork"), ("undefined", "rewind")]
)
def test_a_sanitizers_library_is_not_mapped(build, tmp_path, sanitizer, mode):
    # The name makes it a program that no cache has seen.
    program = build("doors.c", "-O1", f"-fsanitize={sanitizer}", f"-Wl,-soname,{tmp_path}")
    said, figures = fuzz(tmp_path, "-E", "20", "--", program)
    (mapping,) = [line for line in said.splitlines() if "Mapping" in line]
    assert program.name in mapping
    assert "san.so" not in mapping
    assert figures["mode"] == mode
