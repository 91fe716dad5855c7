"""A program does the same with each kind of probe in it as without."""

import json
import subprocess
import sys
from pathlib import Path

import probed
import pytest

BUILDS = {
    "gcc": ("gcc", "awkward.c", "-O2"),
    "gcc unoptimised": ("gcc", "awkward.c", "-O0", "-fcf-protection"),
    "gcc at fixed addresses": ("gcc", "awkward.c", "-O2", "-no-pie", "-fno-pie", "-fexceptions"),
    "gcc without symbols or unwind tables": (
        "gcc",
        "awkward.c",
        "-Os",
        "-s",
        "-fno-asynchronous-unwind-tables",
    ),
    "clang": ("clang", "awkward.c", "-O2"),
    "assembly": ("gcc", "by_hand.c", "-O1"),
    "assembly without symbols": ("gcc", "by_hand.c", "-O1", "-s"),
    "g++": ("g++", "exceptions.cc", "-O2"),
    "g++ with its own unwinder": ("g++", "exceptions.cc", "-O2", "-s", "-static-libgcc", "-static-libstdc++"),
    "g++ with ASan": ("g++", "exceptions.cc", "-O1", "-fsanitize=address"),
    "clang++ with ASan": ("clang++", "exceptions.cc", "-O1", "-fsanitize=address"),
    "clang++ at fixed addresses": ("clang++", "exceptions.cc", "-Os", "-no-pie", "-fno-pie"),
    "rust": ("rustc", "panics.rs", "-O"),
}


def run_probed(kind, command, folder, stdin=b""):
    result = folder / "result.json"
    ran = subprocess.run(
        [sys.executable, probed.__file__, kind, result, *command],
        input=stdin,
        capture_output=True,
        timeout=120,
    )
    assert ran.returncode == 0, ran.stderr
    return ran, json.loads(result.read_text())


def assert_same_with_probes(kind, command, folder, stdin=b""):
    native = subprocess.run(command, input=stdin, capture_output=True)
    ran, result = run_probed(kind, command, folder, stdin)
    assert native.stdout
    assert (result["status"], ran.stdout, ran.stderr) == (native.returncode, native.stdout, native.stderr)
    passed = {Path(path).name: count for path, count in result["passed"].items()}
    assert passed[Path(command[0]).name] > 10
    return passed


@pytest.mark.parametrize("kind", probed.KINDS)
@pytest.mark.parametrize("name", BUILDS)
def test_a_build_behaves_the_same(build, tmp_path, name, kind):
    compiler, source, *flags = BUILDS[name]
    assert_same_with_probes(kind, [build(source, *flags, compiler=compiler)], tmp_path)


@pytest.mark.parametrize("kind", probed.KINDS)
def test_an_interpreter_behaves_the_same(tmp_path, kind):
    script = """
        local squares = coroutine.wrap(function() for i = 1, 500 do coroutine.yield(i * i) end end)
        local sum = 0
        for _ = 1, 500 do sum = sum + squares() % 7 end
        print(sum, pcall(error, "caught"), ("a,b"):gsub(",", ";"))
        os.exit(5)
    """
    assert_same_with_probes(kind, ["/usr/bin/lua5.4", "-e", script], tmp_path)


@pytest.mark.parametrize("kind", probed.KINDS)
def test_a_library_that_is_opened_twice_has_probes(plugin_host, tmp_path, kind):
    assert assert_same_with_probes(kind, [plugin_host], tmp_path, b"hello")["libplugin.so"] > 0


@pytest.mark.parametrize("preload", [None, "libm.so.6"])
def test_the_program_sees_its_own_environment_and_descriptors(tmp_path, monkeypatch, preload):
    monkeypatch.setenv("LC_ALL", "C")
    if preload:
        monkeypatch.setenv("LD_PRELOAD", preload)
    assert_same_with_probes("trace", ["/usr/bin/env"], tmp_path)
    assert_same_with_probes("trace", ["/usr/bin/ls", "/proc/self/fd"], tmp_path)
