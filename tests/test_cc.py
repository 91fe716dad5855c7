import os
import subprocess
import sys
from pathlib import Path

import pytest

WINZE_CC, WINZE_CXX = (str(Path(sys.executable).with_name(name)) for name in ("winze-cc", "winze-c++"))

HARNESS = r"""
#include <stdint.h>
#include <stdio.h>
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#error not built for fuzzing
#endif
#ifndef GREETING
#define GREETING "ready"
#endif
#ifdef __cplusplus
#include <string>
extern "C" {
#endif
size_t LLVMFuzzerMutate(uint8_t *, size_t, size_t);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max, unsigned seed) {
    return LLVMFuzzerMutate(data, size, max);
}
int LLVMFuzzerInitialize(int *argc, char ***argv) { return printf("%s;", GREETING); }
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0 || data[0] == '!') return data[size];
    printf("%c%zu;", data[size - 1], size);
    return 0;
}
#ifdef __cplusplus
}
#endif
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", WINZE_CC)
    monkeypatch.setenv("CXX", WINZE_CXX)
    for variable in ("WINZE_CC", "WINZE_CXX"):
        monkeypatch.delenv(variable, raising=False)
    Path("harness.c").write_text(HARNESS)
    Path("harness.cc").write_text(HARNESS)
    Path("plain.c").write_text("int main(void) { return 0; }\n")


@pytest.fixture(params=[("gcc", "g++"), ("clang", "clang++")], ids=["gcc", "clang"])
def compiler(request, project, monkeypatch):
    monkeypatch.setenv("WINZE_CC", request.param[0])
    monkeypatch.setenv("WINZE_CXX", request.param[1])
    return request.param[0]


def attempt(*command, stdin=""):
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)


def succeed(*command, stdin=""):
    done = attempt(*command, stdin=stdin)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_harness(program, greeting="ready"):
    succeed("strip", program)
    exported = succeed("nm", "-D", "--defined-only", program).split()
    assert {"LLVMFuzzerTestOneInput", "LLVMFuzzerInitialize"} <= set(exported)
    assert succeed(program, stdin="abc") == f"{greeting};c3;"


def test_adds_debug_information_and_no_instrumentation(compiler):
    succeed(WINZE_CC, "-O2", "-Werror", "-fsanitize=fuzzer-no-link", "-c", "harness.c")
    assert ".debug_line" in succeed("readelf", "-SW", "harness.o")
    assert ("clang" in succeed("readelf", "-p", ".comment", "harness.o")) == (compiler == "clang")
    assert "cov" not in succeed("nm", "harness.o")
    assert "main" in attempt(WINZE_CC, "harness.o", "-fsanitize=fuzzer-no-link").stderr
    succeed(WINZE_CC, "-Werror", "harness.o", "-fsanitize=fuzzer")
    assert_harness("./a.out")
    succeed(WINZE_CC, "-g0", "-c", "plain.c")
    assert ".debug_line" not in succeed("readelf", "-SW", "plain.o")


@pytest.mark.parametrize(
    "command",
    [
        [WINZE_CXX, "-std=c++17", "-Werror", "harness.cc"],
        [WINZE_CC, "-x", "c", "-"],
        [WINZE_CC, "-O2", "-flto", "-fvisibility=hidden", "-Wl,--gc-sections", "harness.c"],
        [WINZE_CC, "-no-pie", "-Xlinker", "-S", "harness.c"],
    ],
    ids=["c++", "stdin", "hidden", "linker-flag"],
)
def test_links_a_harness(compiler, command):
    succeed(*command, "-fsanitize=fuzzer", stdin=HARNESS)
    assert_harness("./a.out")


def test_the_harness_may_be_in_a_library(compiler):
    succeed(WINZE_CC, "-fsanitize=fuzzer", "-fPIC", "-c", "harness.c")
    succeed("ar", "rcs", "libstatic.a", "harness.o")
    succeed(WINZE_CC, "-fsanitize=fuzzer", "-L.", "-lstatic")
    assert_harness("./a.out")
    succeed(WINZE_CC, "-fsanitize=fuzzer", "-shared", "harness.o", "-o", "libshared.so")
    assert "main" not in succeed("nm", "libshared.so").split()
    succeed(WINZE_CC, "-fsanitize=fuzzer", "-L.", "-lshared", "-Wl,-rpath,$ORIGIN")
    assert succeed("./a.out", stdin="a") == "ready;a1;"


def test_commands_that_need_no_driver_pass_through(compiler):
    Path("empty.s").write_text("\n")
    assert "warning" not in attempt(WINZE_CC, "-fsanitize=fuzzer", "-v").stderr
    for arguments in (["--version"], ["-E", "plain.c"], ["-c", "empty.s"], ["plain.c"]):
        succeed(WINZE_CC, "-Werror", "-fsanitize=fuzzer", *arguments)
    assert "LLVMFuzzer" not in succeed("nm", "-D", "a.out")
    assert "main" in attempt(WINZE_CC, "-fsanitize=fuzzer", "-fno-sanitize=all", "harness.c").stderr


def test_a_missing_entry_point_fails_the_link(compiler):
    done = attempt(
        WINZE_CXX, "-fsanitize=fuzzer", "-xc++", "-", stdin="int LLVMFuzzerTestOneInput() { return 0; }"
    )
    assert done.returncode == 1
    assert "LLVMFuzzerTestOneInput" in done.stderr


def test_response_files(compiler):
    Path("inner file").write_text("'-fsanitize=undefined,fuzzer'\r\n")
    Path("outer").write_text(r"""@inner\ file "-DGREETING=\"it's "'a\\\\b"' harness.c""")
    succeed(WINZE_CC, "@outer", "-c")
    succeed(WINZE_CC, "@outer")
    assert_harness("./a.out", r"it's a\b")
    Path("loop").write_text("@loop")
    assert "includes itself" in attempt(WINZE_CC, "@loop").stderr


def test_asan_sees_a_read_just_past_the_input(compiler):
    succeed(WINZE_CC, "-fsanitize=address,fuzzer", "harness.c")
    assert succeed("./a.out", "harness.c").startswith("ready;\n")
    for text in ("!abc", ""):
        assert "heap-buffer-overflow" in attempt("./a.out", "-", stdin=text).stderr


def test_msan_finds_no_fault_in_the_driver(project, monkeypatch):
    monkeypatch.setenv("WINZE_CC", "clang")
    succeed(WINZE_CC, "-fsanitize=fuzzer,memory", "harness.c")
    Path("corpus").mkdir()
    Path("corpus/a").write_text("a")
    assert succeed("setarch", "-R", "./a.out", "corpus/a", "-", stdin="bb") == "ready;a1;b2;"


def test_the_driver_runs_files_once_each(project):
    succeed(WINZE_CC, "/nowhere/libFuzzingEngine.a", "harness.c")
    Path("1").write_text("a")
    Path("2").write_text("c" * 200_000)
    assert succeed("./a.out", "--for-the-harness", "1", "2", stdin="unread") == "ready;a1;c200000;"
    missing = attempt("./a.out", "missing")
    assert (missing.returncode, missing.stderr) == (2, "Cannot read missing: No such file or directory\n")


def test_never_calls_itself(project, monkeypatch):
    Path("bin").mkdir()
    Path("bin/cc").symlink_to(WINZE_CC)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    succeed("cc", "plain.c")
    for chosen in (WINZE_CC, f"env {WINZE_CC}", "no-such-compiler", "'gcc"):
        monkeypatch.setenv("WINZE_CC", chosen)
        done = attempt(WINZE_CC, "plain.c")
        assert done.returncode == 2
        assert "Set WINZE_CC" in done.stderr


def test_starts_without_heavy_imports():
    loaded = succeed(sys.executable, "-c", "import sys, winze.cli.cc; print(*sys.modules)").split()
    assert not {"numpy", "rich", "subprocess", "argparse"} & set(loaded)


def test_autoconf(compiler):
    Path("configure.ac").write_text(
        "AC_INIT([demo], [1])\nAC_PROG_CC\nAC_CHECK_FUNC([memmem], [], [AC_MSG_ERROR([lost])])\n"
        "AC_CHECK_FUNC([no_such_function], [AC_MSG_ERROR([invented])])\n"
        "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    )
    Path("Makefile.in").write_text("harness: harness.c\n\t@CC@ @CFLAGS@ -o $@ harness.c\n")
    succeed("autoconf")
    succeed("./configure", "CFLAGS=-O2 -fsanitize=fuzzer")
    succeed("make")
    assert_harness("./harness")


def test_cmake(compiler):
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(demo C CXX)\nset(CMAKE_CXX_VISIBILITY_PRESET hidden)\n"
        "add_executable(harness harness.cc)\ntarget_link_options(harness PRIVATE -fsanitize=fuzzer)\n"
    )
    output = succeed("cmake", "-B", "build", "-DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link")
    assert f"CXX compiler identification is {'GNU' if compiler == 'gcc' else 'Clang'}" in output
    succeed("cmake", "--build", "build")
    assert_harness("build/harness")


def test_meson(compiler):
    Path("meson.build").write_text(
        "project('demo', 'c')\n"
        "assert(meson.get_compiler('c').has_argument('-fsanitize=fuzzer-no-link'))\n"
        "executable('harness', 'harness.c', link_args: '-fsanitize=fuzzer')\n"
    )
    assert f"({compiler} " in succeed("meson", "setup", "build")
    succeed("ninja", "-C", "build")
    assert_harness("build/harness")
