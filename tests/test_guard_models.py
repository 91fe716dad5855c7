"""The models are silent on lawful programs, and each catches what it should."""

import errno

import pytest
from guarded import MODELS, guard, run, shown

STRAY_FLAGS = ("-O1", "-mno-red-zone", "-fno-omit-frame-pointer")
LAWFUL = {
    "gcc, lazily bound": ("guard_lawful.c", "gcc", "-O2", "-DPLUG_INS"),
    "clang, stripped, fixed addresses": (
        "guard_lawful.c",
        "clang",
        "-O0",
        "-s",
        "-fno-pie",
        "-no-pie",
        "-DCOROUTINES",
    ),
    "static and stripped": ("guard_lawful.c", "gcc", "-O2", "-s", "-static", "-DROUNDS=500"),
    "C++": ("guard_throws.cc", "g++", "-O2", "-fno-plt"),
}
ALSO_WATCHED = {"clang, stripped, fixed addresses": ["usual"], "C++": ["sensitive"]}
# Each way to stray, the weakest model that can see it, and the call that is stopped.
STRAYS = {
    "new call": ("set", "getpriority"),
    "generated code": ("set", "getpid"),
    "32-bit": ("set", "syscall_20"),
    "x32": ("set", f"syscall_{0x4000005F}"),
    "number": ("set", "getpid"),
    "constant": ("set", "umask"),
    "path": ("set", "access"),
    "untraced child": ("set", "getpriority"),
    "order": ("digraph", "geteuid"),
    "longer order": ("callgraph", "gettid"),
    "return": ("stack", "getsid"),
    "caller's constant": ("stack", "openat"),
}


@pytest.fixture(scope="module")
def strays(build):
    program = build("guard_strays.c", *STRAY_FLAGS)
    guard("build", program, check=True)
    return program


@pytest.mark.parametrize("name", LAWFUL)
def test_lawful_programs_raise_no_alarm(build, name):
    source, compiler, *flags = LAWFUL[name]
    program = build(source, *flags, compiler=compiler)
    assert shown(program, "--watch", "all")["unresolved"] == []
    for way in [
        *((model, "all") for model in reversed(MODELS)),
        *(("stack", each) for each in ALSO_WATCHED.get(name, ())),
    ]:
        done = run([program], "--model", way[0], "--watch", way[1])
        assert (done.returncode, done.stderr, done.figures["alarms"]) == (0, "", []), way
        assert done.stdout.split()[-1] in ("picked", "plug_ins", "coroutines", "done")


@pytest.mark.parametrize("model", MODELS)
def test_the_straying_program_passes_when_it_keeps_to_its_code(strays, model):
    done = run([strays], "--model", model)
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")


@pytest.mark.parametrize("way", STRAYS)
def test_each_stray_is_caught_by_the_weakest_model_that_can_and_all_stronger(strays, way):
    weakest, call = STRAYS[way]
    for model in MODELS[max(MODELS.index(weakest) - 1, 0) :]:
        done = run([strays, way], "--model", model)
        caught = MODELS.index(model) >= MODELS.index(weakest)
        expected = (159, "", [call]) if caught else (0, "done\n", [])
        assert (
            done.returncode,
            done.stdout,
            [each["call"] for each in done.figures["alarms"]],
        ) == expected, model


def test_longer_sequences_catch_what_pairs_let_through(strays):
    assert run([strays], "--model", "digraph", "-k", "3").returncode == 0
    assert run([strays, "longer order"], "--model", "digraph", "-k", "3").returncode == 159


@pytest.mark.parametrize("way", ["path", "order", "return", "caller's constant"])
def test_the_fast_loop_lets_nothing_through(strays, way):
    done = run([strays, way, "200"], "--model", "stack")
    assert done.figures["checked"] > 4000
    assert [each["call"] for each in done.figures["alarms"]] == [STRAYS[way][1]]


def test_an_alarm_says_what_was_called_from_where_and_what_was_allowed(strays):
    done = run([strays, "order"], "--model", "stack")
    assert "stopped geteuid" in done.stderr
    assert f"pair ({strays.name}+0x" in done.stderr
    assert "allowed: getgid\n" in done.stderr
    assert done.figures["alarms"][0]["function"] == "syscall"


def test_report_only_logs_and_goes_on(strays):
    done = run([strays, "new call"], "--report-only")
    assert (done.returncode, done.stdout, len(done.figures["alarms"])) == (0, "done\n", 1)


def test_io_uring_is_not_there(strays):
    assert run([strays, "io_uring"]).returncode == errno.ENOSYS


def test_watching_less_checks_less(strays):
    checked = [
        run([strays], "--model", "stack", "--watch", each).figures["checked"] for each in ("sensitive", "all")
    ]
    assert checked[0] + 15 < checked[1]


@pytest.mark.parametrize(("name", "most"), [("djpeg", 50), ("cat", 50), ("gzip", 56)])
def test_sets_are_small_and_lose_the_calls_of_the_loader(name, most):
    calls = shown(name, "--watch", "all")["calls"]
    assert {"read", "write", "exit_group"} <= set(calls)
    assert not {"execve", "socket", "arch_prctl"} & set(calls)
    assert len(calls) <= most


def test_the_stack_model_allows_far_less_than_the_set(tmp_path):
    (tmp_path / "text").write_text("text")
    figures = run(["gzip", tmp_path / "text"], "--model", "stack", "--watch", "all").figures
    assert figures["alarms"] == []
    assert figures["branching"] <= 0.7 * len(shown("gzip", "--watch", "all")["calls"])


def test_a_computed_number_is_widened_and_listed(tmp_path, build):
    source = tmp_path / "any.c"
    source.write_text(
        "#include <unistd.h>\nint main(int count, char **_) { return syscall(count * 39) < 0; }"
    )
    program = build(source, "-O2")
    model = shown(program)
    assert [site["function"] for site in model["unresolved"]] == ["syscall"]
    assert "reboot" in model["calls"]
    assert run([program], "--model", "stack").returncode == 0


def test_why_gives_a_call_path(build):
    program = build("guard_host.c", "-O2")
    steps = [line.split()[-2] for line in guard("show", program, "--why", "execve").stdout.splitlines()[1:]]
    assert steps[:2] == ["_start", "main"]
    assert steps[-1] == "execve"
    assert "cannot call reboot" in guard("show", program, "--why", "reboot").stdout
    assert "The nearest: execve" in guard("show", program, "--why", "execv").stderr
