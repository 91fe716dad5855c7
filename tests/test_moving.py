"""The builds, scripts and corpora that people bring from libFuzzer, OSS-Fuzz and AFL++."""

import hashlib
import os
import shutil
import signal
import zipfile
from pathlib import Path

import pytest
from using import OUT, WINZE_CC, eventually, faults, figures, forked, quick_fuzz, run, seeds, stored

AFL_SWITCHES = ("AFL_SKIP_CPUFREQ", "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES", "AFL_NO_AFFINITY", "AFL_NO_UI")
AFL = ("env", *(f"{name}=1" for name in (*AFL_SWITCHES, "AFL_IMPORT_FIRST")), "afl-fuzz")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def harness(build):
    return build("harness.c", "-O1", "-fno-builtin", "-fsanitize=fuzzer", compiler=WINZE_CC)


@pytest.fixture
def parser(build):
    return build("unruly.c", "-O1", "-g", "-w", "-fno-builtin"), "calm"


@pytest.fixture
def for_afl(build):
    return build("for_afl.c", "-O1", compiler="afl-clang-fast")


def test_a_harness_by_itself_fuzzes_into_its_corpus(harness):
    seeds([])
    said = run(
        harness, "-runs=20000", "-seed=1", "-max_len=10", "-only_ascii=1", "-print_final_stats=1", "in"
    ).stderr
    assert "stat::number_of_executed_units" in said and "No effect in winze: -only_ascii" in said
    corpus = {path.name: path.read_bytes() for path in Path("in").iterdir()}
    assert all(name == hashlib.sha1(data).hexdigest() for name, data in corpus.items())
    assert 8 < max(map(len, corpus.values())) <= 10
    assert {data[:1] for data in corpus.values()} & {b"y", b"n"} == {b"y"}  # it rejects those with an n
    assert os.listdir() == ["in"]

    run(harness, "-merge=1", seeds([], "merged"), "in", seeds([b"no"], "more"))
    assert set() < {path.read_bytes() for path in Path("merged").iterdir()} <= set(corpus.values())
    assert "missing" in run(harness, "-runs=1", "missing", status=1).stderr


@pytest.mark.parametrize(
    ("wish", "artifact", "status"),
    [("abort", "crash", 77), ("fault", "crash", 1), ("stall", "timeout", 70), ("hoard", "oom", 71)],
)
def test_artifacts_and_exit_statuses(harness, wish, artifact, status):
    data = f"please {wish}".encode()
    flags = ("-runs=0", "-timeout=1", "-rss_limit_mb=100", "-artifact_prefix=my-")
    ending = os.waitpid(forked("libfuzzer", harness, *flags, seeds([data])), 0)[1]
    assert os.waitstatus_to_exitcode(ending) == status, Path("log").read_text()
    assert Path(f"my-{artifact}-{hashlib.sha1(data).hexdigest()}").read_bytes() == data


@pytest.mark.parametrize("compiler", [WINZE_CC, "clang"], ids=["winze-cc", "libFuzzer"])
def test_a_harness_with_its_own_mutator(build, compiler):
    program = build("harness.c", "-O1", "-fsanitize=fuzzer", "-DSEALED", compiler=compiler)
    quick_fuzz("-E", 20_000_000, "--until", "crash", "--", program)
    assert [data[8:10] for data in stored("crashes").values()] == [b"AB"]


def test_fuzzed_data_provider(build, monkeypatch):
    monkeypatch.setenv("WINZE_CXX", "clang++")
    program = build("provided.cc", "-O1", "-fsanitize=fuzzer", compiler=WINZE_CC.with_name("winze-c++"))
    quick_fuzz("-E", 1_000_000, "--until", "crash", "--", program)
    assert [data[:3] for data in stored("crashes").values()] == [b"tea"]


def test_the_files_beside_an_oss_fuzz_target(harness):
    shutil.copy(harness, "target")
    with zipfile.ZipFile("target_seed_corpus.zip", "w") as archive:
        archive.writestr("../odd/name", "yes, from the archive")
    Path("target.options").write_bytes(
        b"\xef\xbb\xbf[libfuzzer]\r\nmax_len = 9\r\nonly_ascii=1\r\n[asan]\r\na=1\r\n"
    )
    Path("target.dict").write_text('"fine"\nbroken\n')
    assert "target.dict" in quick_fuzz("-E", 1, "--", "./target", status=2)
    Path("target.dict").write_text('"fine"\n')
    assert "-only_ascii" in quick_fuzz("-E", 3000, "--", "./target")
    assert b"yes, from" in stored().values() and max(map(len, stored().values())) == 9


def test_a_sanitized_build_sees_what_the_fast_one_survives(build):
    flags = ("sanitized.c", "-O1", "-DONLY_OVERFLOW")
    fast = build(*flags, "-fsanitize=fuzzer", compiler=WINZE_CC)
    careful = build(*flags, "-fsanitize=fuzzer,address", compiler=WINZE_CC)
    quick_fuzz("-i", seeds([b"oh"]), "-E", 2_000_000, "--until", "crash", "--sanitized", careful, "--", fast)
    (fault,) = faults()
    assert (fault["kind"], fault["function"], fault["reproduces"]) == (
        "heap-buffer-overflow",
        "overflow",
        True,
    )
    assert fault["command"].startswith(str(careful))


@pytest.mark.parametrize("style", ["PLAIN", "DEFERRED", "PERSISTENT"])
@pytest.mark.parametrize(("flags", "mode"), [((), "rewind"), (("--forkserver",), "forkserver")])
def test_what_afl_clang_fast_builds(build, style, flags, mode):
    program = build("for_afl.c", "-O1", "-w", f"-D{style}", compiler="afl-clang-fast")
    quick_fuzz(
        "-i",
        seeds([b"AA"]),
        "-x",
        seeds([b"AB"], "words"),
        *flags,
        "-E",
        100_000,
        "--until",
        "crash",
        "--",
        program,
    )
    assert [data[:2] for data in stored("crashes").values()] == [b"AB"] and figures()["mode"] == mode


def test_other_fork_servers(build, parser):
    quick_fuzz(
        "-i",
        seeds([b"a", b"z"]),
        "-t",
        100,
        "-E",
        50_000,
        "--until",
        "crash",
        "--",
        build("fork_server.c", "-w", "-static"),
        "@@",
    )
    assert [(fault["kind"], fault["reproduces"]) for fault in faults()] == [("SIGABRT", True), ("hang", True)]
    shutil.rmtree("out")
    quick_fuzz(
        "-x",
        seeds([b"sesame"], "words"),
        "-t",
        100,
        "-E",
        50_000,
        "--until",
        "crash",
        "--",
        build("fork_server.c", "-w", "-DCLASSIC"),
    )
    assert "did not start an AFL fork server" in quick_fuzz(
        "-o", "other", "--forkserver", "--", *parser, status=2
    )


def test_flags_and_variables(build, monkeypatch):
    parser = [build("planted.c", "-O2", "-g")]
    assert "-C cannot be honoured" in quick_fuzz("-C", "--", *parser, status=2)
    for name, value in {"CRASH_EXITCODE": "1", "BENCH_UNTIL_CRASH": "1", "SHUFFLE_QUEUE": "1"}.items():
        monkeypatch.setenv(f"AFL_{name}", value)
    flags = ("-p", "fast", "-d", "-m", "none", "-t", "500+", "-f", "fixed", "-I", "touch told")
    said = quick_fuzz(*flags, "-i", seeds([b"fine", b"ab"]), "--", *parser, "fixed")
    assert all(
        text in said
        for text in ("-p has no effect", "-d has no effect", "AFL_SHUFFLE_QUEUE", "found a crash")
    )
    assert Path("told").exists() and faults("-f", "fixed")[0]["kind"] == "exit 1"


def test_custom_mutators_for_afl(build, parser, monkeypatch):
    monkeypatch.setenv("AFL_CUSTOM_MUTATOR_ONLY", "1")
    monkeypatch.setenv("AFL_CUSTOM_MUTATOR_LIBRARY", str(build("mutator.c", "-shared", "-fPIC")))
    assert "queue_get" in quick_fuzz("-E", 5000, "--until", "crash", "--", *parser)
    assert [*stored("crashes").values()] == [b"BUG! from a library"]
    shutil.rmtree("out")
    Path("mine.py").write_text(
        "def init(seed): pass\ndef fuzz(data, other, size): return data + b'!'\n"
        "def post_process(data): return b'BUG!' + data\n"
    )
    monkeypatch.syspath_prepend(".")
    monkeypatch.delenv("AFL_CUSTOM_MUTATOR_LIBRARY")
    monkeypatch.setenv("AFL_PYTHON_MODULE", "mine")
    quick_fuzz("-E", 5000, "--until", "crash", "--", *parser)
    assert [*stored("crashes").values()] == [b"BUG!hello!"]


@pytest.mark.parametrize(("ours", "theirs"), [("-M", "-S"), ("-S", "-M")])
def test_syncing_both_ways_with_afl(for_afl, ours, theirs):
    """Each starts from an input that the other lacks, and neither can mutate its way there."""
    Path("idle.py").write_text("def init(seed): pass\ndef fuzz(data, other, size): return data\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(".")
        patch.setenv("AFL_PYTHON_MODULE", "idle")
        patch.setenv("AFL_CUSTOM_MUTATOR_ONLY", "1")
        pid = forked("fuzz", "-i", seeds([b"A from winze"]), "-o", "out", ours, "winze", "--", for_afl)
    try:
        eventually(Path("out/winze/fuzzer_stats").exists)
        run(*AFL, "-i", seeds([b"x"], "theirs"), "-o", "out", theirs, "afl", "-E", 200, "--", for_afl)
        assert any("sync:winze" in name for name in stored(campaign=Path("out/afl")))
        eventually(lambda: any("sync:afl,src:" in name for name in stored(campaign=Path("out/winze"))))
    finally:
        os.kill(pid, signal.SIGTERM)
        assert os.waitpid(pid, 0)[1] == 0
    assert not Path("out/winze/is_main_node").exists()


def test_resuming_and_plotting_a_folder_that_afl_made(for_afl):
    run(*AFL, "-i", seeds([b"x", b"AA"]), "-o", "out", "-E", 200, "--", for_afl)
    theirs = stored()
    assert "never reads" in quick_fuzz("-i", "-", "--", "true", status=2) and stored() == theirs
    for _ in range(3):
        quick_fuzz("-i", "-", "-E", 2000, "--", for_afl)
    assert theirs.items() <= stored().items() and stored("crashes") and figures()["runs"] > 6200
    run("afl-plot", OUT, "plots")
    assert Path("plots/exec_speed.png").stat().st_size
