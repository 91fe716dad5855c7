"""`winze guard run` stays out of the program's way, and never leaves it unwatched."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys

import pyseccomp
import pytest
from guarded import WINZE, guard, run, shown
from test_guard_models import STRAY_FLAGS


@pytest.fixture(scope="module")
def host(build):
    program = build("guard_host.c", "-O2")
    guard("build", program, check=True)
    return program


@pytest.fixture
def waiting(host):
    """winze, and the id of the program under it, which reads its input to the end."""
    pipe = subprocess.PIPE
    with subprocess.Popen([WINZE, "guard", "run", "--", host, "wait"], stdin=pipe, stdout=pipe) as winze:
        yield winze, int(winze.stdout.read())  # the end comes only if winze does not hold the pipe open
        winze.kill()


def test_streams_environment_and_status_pass_through():
    environment = {"PATH": "/usr/bin", "HOME": os.environ["HOME"], "LC_ALL": "", "ODD": "\udcff"}
    environment |= {name: value for name, value in os.environ.items() if name == "XDG_CACHE_HOME"}
    command = ["cat", "-", "/proc/self/environ", "/missing"]
    options = {"input": "in", "env": environment, "errors": "surrogateescape"}
    native, done = subprocess.run(command, capture_output=True, **options), run(command, **options)
    assert (done.returncode, done.stdout, done.stderr) == (1, native.stdout, native.stderr)


def test_it_does_not_wait_for_children_of_its_own(host):
    script = f"exec 2> >(cat); exec {WINZE} guard run -- {host} nest 0"
    assert subprocess.check_output(["bash", "-c", script], timeout=60) == b"bottom\n"


def test_signal_dispositions_are_the_callers():
    def masks(text):
        return [line for line in text.splitlines() if line.startswith(("SigBlk", "SigIgn"))]

    command = ["cat", "/proc/self/status"]
    assert masks(run(command).stdout) == masks(subprocess.check_output(command, text=True))


def test_a_signal_for_winze_reaches_the_program(waiting):
    winze, _ = waiting
    winze.terminate()
    assert winze.wait(10) == signal.SIGTERM  # the handler's own exit status


def test_a_fatal_signal_shows_in_the_status(waiting):
    winze, program = waiting
    os.kill(program, signal.SIGUSR1)
    assert winze.wait(10) == 128 + signal.SIGUSR1


def test_the_program_dies_with_its_supervisor(waiting):
    winze, program = waiting
    handle = os.pidfd_open(program)
    winze.kill()
    assert select.select([handle], [], [], 10)[0]


def test_job_control_at_a_terminal(host):
    shell, terminal = pty.fork()
    if not shell:
        os.execvp("bash", ["bash", "--norc", "-i"])
    seen = b""

    def type_until(keys, reply):
        nonlocal seen
        os.write(terminal, keys)
        while reply not in seen:
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 4096)
        seen = seen.partition(reply)[2]

    try:
        type_until(f"unset HISTFILE; {WINZE} guard run -- cat -n\nfirst\n".encode(), b"1\tfirst")
        type_until(b"\x1a", b"Stopped")
        type_until(b"fg; echo status=$?\nsecond\n", b"2\tsecond")
        type_until(b"\x03", b"status=130")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)


@pytest.mark.parametrize("model", ["set", "stack"])
def test_a_hundred_nested_execs(host, model):
    done = run([host, "nest", "100"], "--model", model)
    assert (done.returncode, done.stdout, done.stderr) == (0, "bottom\n", "")


@pytest.mark.parametrize("how", ["start", "busy"])
def test_a_new_program_runs_under_its_own_model(host, build, how):
    strays = build("guard_strays.c", *STRAY_FLAGS)
    assert run([host, how, strays]).stdout == "done\n"
    done = run([host, how, strays, "new call"])
    assert (done.returncode, done.stdout) == (159, "")


def test_the_fast_loop_counts_as_python_does(tmp_path, host):
    never = "from winze.guard.monitor import supervisor; supervisor._STOPS_BEFORE_FAST_LOOP = 10**9"
    slow = [sys.executable, "-c", f"{never}; from winze.cli.main import main; main()"]
    flags = ["--model", "stack", "--watch", "all"]
    subprocess.run(
        [*slow, "guard", "run", "--json", tmp_path / "slow", *flags, "--", host, "busy"], check=True
    )
    figures = run([host, "busy"], *flags).figures
    assert figures["checked"] > 6000
    assert figures == json.loads((tmp_path / "slow").read_text())


def test_a_call_that_an_outer_filter_refuses_leaves_no_gap_in_the_order(tmp_path, build):
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    rules.add_rule(pyseccomp.ERRNO(1), "getsid")
    with (tmp_path / "filter").open("wb") as file:
        rules.export_bpf(file)
    strays, launcher = build("guard_strays.c", *STRAY_FLAGS), [build("guard_launcher.c"), tmp_path / "filter"]
    guarding = [WINZE, "guard", "run", "--model", "stack", "--"]
    for command in ([*launcher, *guarding, strays], [*guarding, *launcher, strays]):
        assert subprocess.run([*command, "", "100"], capture_output=True).returncode == 0
    assert (
        subprocess.run([*launcher, *guarding, strays, "order", "100"], capture_output=True).returncode == 159
    )


def test_fuzzing_saves_an_alarm_as_a_finding(tmp_path, build):
    program = build("guard_fuzzed.c", "-O1")
    command = [WINZE, "fuzz", "--guard", "stack", "-j1", "-s1", "-E20000", "-o", tmp_path, "--", program]
    done = subprocess.run([*command, tmp_path / "escaped"], capture_output=True, text=True, check=True)
    inputs = [path.read_bytes() for path in tmp_path.glob("default/alarms/id*")]
    assert [each[:1] for each in inputs] == [b"!"]
    assert "Alarm: socket" in done.stdout
    assert not (tmp_path / "escaped").exists()


def test_it_needs_no_privileges(host):
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    command = [*powerless, WINZE, "guard", "run", "--model", "stack", "--json", "/proc/self/fd/1", "--"]
    assert json.loads(subprocess.check_output([*command, host, "start", host, "nothing"]))["alarms"] == []


def test_plug_ins_join_by_name_or_when_loaded(build):
    plug_in = build("guard_host.c", "-O2", "-DPLUG_IN", "-shared", "-fPIC")
    program = build("guard_host.c", "-O2", "-DOPENS")
    model = shown(program)
    assert "getpriority" not in model["calls"]
    assert "dlopen" in model["unresolved"][0]["reason"]
    assert "getpriority" in shown(program, "--lib", plug_in)["calls"]
    for flags in [(), ("--lib", plug_in)]:
        done = run([program, plug_in], "--model", "stack", *flags)
        assert (done.returncode, done.stdout, done.stderr) == (0, "plug-in\n", "")


def test_a_stale_model_is_never_used(tmp_path, build):
    def library(call):
        (tmp_path / "f.c").write_text(f"#include <unistd.h>\nint f(void) {{ return {call}() < 0; }}")
        subprocess.run(["gcc", "-shared", "-fPIC", "f.c", "-o", "libf.so"], cwd=tmp_path, check=True)

    library("getppid")
    (tmp_path / "main.c").write_text("int f(void);\nint main(void) { return f(); }")
    program = build(tmp_path / "main.c", f"-L{tmp_path}", "-lf", f"-Wl,-rpath,{tmp_path}")
    stored = tmp_path / "model.json"
    guard("build", program, "-o", stored, check=True)
    assert run([program], "--from", stored, "--model", "stack").returncode == 0
    assert "was not made from" in run(["cat"], "--from", stored).stderr

    library("getpgrp")
    refused = run([program], "--from", stored)
    assert refused.returncode == 2
    assert "no longer matches" in refused.stderr
    assert "libf.so" in refused.stderr
    assert run([program]).returncode == 0


def test_a_stored_model_survives_saving_but_not_editing(tmp_path, host):
    stored = tmp_path / "model.json"
    guard("build", host, "-o", stored, check=True)
    text = stored.read_text()
    variants = {
        "\ufeff" + text.replace("\n", "\r\n") + "\r\n": None,
        text.replace('"execve"', '"reboot"'): "was changed",
        text.replace('"winze_guard_model": 1', '"winze_guard_model": 2'): "newer winze",
        text[: len(text) // 2]: "not copied whole",
        "[]": "not a guard model",
    }
    for content, message in variants.items():
        stored.write_bytes(content.encode())
        done = run([host, "nothing"], "--from", stored)
        assert done.returncode == (2 if message else 0)
        assert (message or "") in done.stderr


def test_bad_use_is_explained(tmp_path, host):
    setuid, text, cut = tmp_path / "setuid", tmp_path / "text", tmp_path / "cut"
    shutil.copy(host, setuid)
    setuid.chmod(0o4755)
    text.write_text("no program")
    cut.write_bytes(host.read_bytes()[:300])
    text.chmod(0o755), cut.chmod(0o755)
    cases = {
        ("run", "--", setuid): "setuid",
        ("run", "--", text): "Exec format error",
        ("run", "--", "no-such-program"): "not found",
        ("run",): "Name the program",
        ("run", "-k", "3", "--", host): "--model digraph",
        ("run", "--json", host, "--", host): "also an input",
        ("run", "--lib", "libnone.so", "--", host): "Cannot find the library",
        ("build", text): "not an ELF file",
        ("build", cut): "copied whole",
        ("build", host, "-o", host): "also an input",
    }
    for words, message in cases.items():
        done = guard(*words)
        assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False), (
            words
        )
