"""`winze fuzz` and `winze status` as a user runs them. The search itself is tested elsewhere."""

import contextlib
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from using import (
    OUT,
    PATIENCE,
    WINZE,
    eventually,
    figures,
    fuzz,
    processes_here,
    running,
    seeds,
    stored,
    winze,
)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def doors(build):
    return build("doors.c", "-O1", "-fno-builtin")


@pytest.fixture
def crasher(build):
    return build("doors.c", "-O1", "-fno-builtin", "-DCRASHES")


def last_line(done):
    return done.stdout.splitlines()[-1]


def test_help_is_light():
    probe = "import sys, winze.cli.{}; print(*sys.modules)"
    for module, unwanted in {
        "main": {"dataclasses", "rich"},
        "fuzz": {"numpy", "numba", "lief", "rich"},
    }.items():
        loaded = subprocess.check_output([sys.executable, "-c", probe.format(module)], text=True)
        assert not unwanted & set(loaded.split())
    assert "status" in winze().stdout
    assert "winze fuzz -o out" in winze("fuzz", "--help").stdout
    assert re.fullmatch(r"winze [0-9.]+\n", winze("--version").stdout)
    assert "fuzz" in winze("fuss", status=2).stderr


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", "Name the program"),
        ("-- no-such-program", "not found"),
        ("-j 0 -- djpeg", "from 1 to"),
        ("-V 1h -- djpeg", "seconds"),
        ("-E -5 -- djpeg", "whole number"),
        ("-m 1 -- djpeg", "at least 5 MB"),
        ("-e a/b -- djpeg", "extension"),
        ("-S ../x -- djpeg", "letters"),
        ("--until exit=256 -- djpeg", "0 to 255"),
        ("--until exit=0 --until exit=1 -- djpeg", "once"),
        ("--until done -- djpeg", "stall=SECONDS"),
        ("--allow-write missing -- djpeg", "make it first"),
        ("-x missing -- djpeg", "dictionary"),
        ("-i missing -- djpeg", "Cannot read the seeds"),
        ("-i - -- djpeg", "resumes a campaign"),
        ("-i out -- djpeg", "among the seeds"),
        ("-o /dev/null/out -- djpeg", "Not a directory"),
    ],
)
def test_bad_use_is_explained_and_leaves_nothing(words, expected):
    assert expected in fuzz(*words.split(), status=2).stderr
    assert not os.listdir()


@pytest.mark.parametrize("file", ["out/thesis.tex", "out/src/main.c", "out/default/queue/id:000000"])
def test_a_foreign_folder_is_left_alone(file):
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text("precious")
    before = sorted(Path().rglob("*"))
    assert "winze did not make" in fuzz("--", "djpeg", status=2).stderr
    assert "no winze campaign" in winze("status", "out", status=2).stderr
    assert (sorted(Path().rglob("*")), Path(file).read_text()) == (before, "precious")


def test_a_campaign_has_the_layout_that_other_tools_read(doors, monkeypatch):
    monkeypatch.setenv("AFL_SECRET", "hunter2")
    program = shutil.copy(doors, './d"$(touch owned)')
    done = fuzz("-E", 20000, "--", program, "@@")
    assert "the door is open" in done.stderr and "winze status out" in done.stderr

    names = list(stored())
    assert names[0] == "id:000000,time:0,execs:0,orig:hello" and stored()[names[0]] == b"hello"
    for number, name in enumerate(names[1:], 1):
        found = re.fullmatch(rf"id:{number:06},src:(\d{{6}}),time:\d+,execs:\d+,op:\w+(,\+cov)?", name)
        assert found and int(found[1]) < number
    now = figures()
    assert (now["corpus"], now["crashes"], now["hangs"], now["mode"]) == (len(names), 0, 0, "rewind")
    assert now["runs"] >= 20000 and now["edges"] > 5 and now["seconds"] > 0 and not now["running"]
    assert "the door is open" in winze("status", OUT).stdout

    assert (OUT / "cmdline").read_text() == f"{program}\n@@\n"
    header, *rows = (OUT / "plot_data").read_text().splitlines()
    last_row = dict(zip(header[2:].split(", "), rows[-1].split(", "), strict=True))
    assert (int(last_row["total_execs"]), int(last_row["edges_found"])) == (now["runs"], now["edges"])
    assert not any(b"hunter2" in path.read_bytes() for path in OUT.rglob("*") if path.is_file())
    whatsup = subprocess.run(["afl-whatsup", "-d", "out"], capture_output=True, text=True, check=True)
    assert re.search(r"Total execs : \d+ thousands", whatsup.stdout) and "division" not in whatsup.stderr
    assert not list(Path().rglob("owned"))


def test_the_same_command_resumes_and_another_is_refused(doors):
    fuzz("-E", 20000, "--", doors)
    queue, before = stored(), figures()
    assert "Resuming" in fuzz("-E", 5000, "--", doors).stderr
    after = figures()
    assert queue.items() <= stored().items() and len(set(stored().values())) == after["corpus"]
    assert before["runs"] + 5000 <= after["runs"] < 2 * before["runs"]
    assert after["seconds"] > before["seconds"] and after["edges"] >= before["edges"]

    fuzz("-i", "-", "--", "true", status=2)  # a mistake, which must not become the campaign's command
    assert "another command: " + str(doors) in fuzz("--", doors, "@@", status=2).stderr
    assert "among the seeds" in fuzz("-i", OUT / "queue", "--", doors, status=2).stderr
    assert "change the campaign" in fuzz("--allow-write", OUT, "--", doors, status=2).stderr
    found = Path(last_line(fuzz("-i", "-", "-E", 5000, "--until", "exit=0", "--", doors, "@@")))
    assert queue[found.name].startswith(b"OPEN")


def test_the_same_seed_and_runs_give_the_same_queue(monkeypatch):
    monkeypatch.setenv("AFL_NO_SYNC", "1")
    for name in ("a", "b"):
        fuzz("-S", name, "-E", 30000, "--", "djpeg")
    first, second = (list(stored(campaign=Path("out", name)).values()) for name in ("a", "b"))
    assert first == second and len(first) > 10
    assert "several campaigns" in winze("status", "out", status=2).stderr
    assert figures("out/a")["corpus"] == len(first)


def test_odd_seeds_and_odd_messages_stay_text(doors):
    odd = {
        "line\nbreak": b"PAINT",
        "caf\udce9": b"same1",
        "x" * 255: b"same2",
        "-\x1b[2J": b"",
        "z": b"same1",
    }
    done = fuzz("-i", seeds(odd), "-E", 100, "--", doors)
    assert [data for name, data in stored().items() if "orig:" in name] == [b"same1", b"PAINT", b"same2"]
    assert all(re.fullmatch(r"[\w:,.+-]+", name, re.ASCII) for name in stored())
    assert r"-\x1b[2J was skipped as empty" in done.stderr and "[bold red]wet[/]" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr + winze("status", "out").stdout


def test_the_input_file_has_the_extension_of_the_seeds(doors):
    goal = ("-E", 100, "--until", "exit=9", "--", doors, "@@")
    assert last_line(fuzz("-i", seeds({"front.door": b"hello"}), *goal)).endswith("orig:front.door")
    fuzz("-i", "-", *goal)
    fuzz("-i", "-", "-e", "txt", *goal, status=1)


def test_until_prints_the_path_last(crasher):
    crash = Path(last_line(fuzz("-E", 200000, "--until", "crash", "--", crasher)))
    assert crash.parent == OUT / "crashes" and ",sig:06," in crash.name
    assert subprocess.run([crasher, crash], capture_output=True).returncode == -signal.SIGABRT
    assert "the door fell in" in winze("status", "out").stdout


def test_a_goal_that_is_not_met_fails(doors):
    assert "not met" in fuzz("-V", 0.5, "--until", "crash", "--fail-on-crash", "--", doors, status=1).stdout
    assert "no find for 0.5 s" in fuzz("--until", "stall=0.5", "--until", "crash", "--", doors).stdout


def test_fail_on_crash_passes_once_the_bug_is_fixed(crasher, doors):
    command = ("-i", seeds({"a": b"hello", "b": b"BOOM"}), "-E", 100, "--fail-on-crash", "--", "./program")
    shutil.copy(crasher, "program")
    for _ in range(2):
        assert "orig:b" in fuzz(*command, status=1).stdout
    shutil.copy(doors, "program")
    fuzz(*command)
    assert b"BOOM" in stored("crashes").values()


def test_a_hang_is_stored(build):
    program = build("doors.c", "-DHANGS")
    fuzz("-i", seeds({"a": b"hello", "b": b"WAIT"}), "-E", 10, "-t", 100, "--", program)
    assert stored("hangs")["id:000000,time:0,execs:0,orig:b"] == b"WAIT"


def test_a_failed_start_does_not_block_the_corrected_command(crasher):
    fuzz("-i", seeds({"a": b"BOOM"}), "-E", 100, "--", crasher, status=2)
    assert os.listdir() == ["in"]


def test_two_workers_share_the_runs_and_one_folder():
    fuzz("-j", 2, "-E", 40001, "--", "djpeg")
    queue = stored()
    assert os.listdir("out") == ["default"] and 40001 <= figures()["runs"] < 60000
    assert [name[:9] for name in queue] == [f"id:{number:06}" for number in range(len(queue))]
    assert len(set(queue.values())) == len(queue) > 10
    assert all(",src:" in name for name in list(queue)[1:])


def test_a_running_campaign_is_locked_but_can_be_read(doors):
    with running("-j", 1, "--", doors):
        assert "in use" in fuzz("--", doors, status=2).stderr
        now = figures()
        assert now["running"] and now["runs"] > 0
        eventually(lambda: figures()["runs"] > now["runs"])


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.killpg, signal.SIGTERM),
        (os.killpg, signal.SIGHUP),
    ],
)
def test_a_signal_ends_with_a_summary_and_leaves_nothing_running(doors, send, number):
    with running("-j", 2, "--", doors) as process:
        send(process.pid, number)
        output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0 and "Traceback" not in errors, errors
    assert not processes_here()
    assert "interrupted" in output and f"{figures()['runs']:,} runs" in output


def test_an_interrupt_during_the_very_first_start(doors, tmp_path):
    cold = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path / "numba"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    command = [WINZE, "fuzz", "-o", "out", "--", doors]
    with subprocess.Popen(
        command, env=cold, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert "Fuzzing" in process.stderr.readline()
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0 and "interrupted" in output and "Traceback" not in errors, errors
    assert not processes_here()
    fuzz("-E", 10, "--", doors, "@@")


def test_a_killed_campaign_leaves_nothing_running_and_resumes(doors):
    with running("-j", 2, "--", doors) as process:
        process.kill()
    queue = stored()
    eventually(lambda: not processes_here())
    fuzz("-E", 100, "--", doors)
    assert queue.items() <= stored().items()


def test_a_reader_that_leaves_ends_the_campaign(doors):
    with running("-j", 1, "--", doors) as process:
        process.stdout.close()
        assert "Stopped" in process.stderr.read()
        assert process.wait(PATIENCE) == 0
    assert not processes_here()


def test_a_full_disk_ends_with_status_3_and_loses_nothing(doors):
    fuzz("-E", 5000, "--", doors)
    queue = stored()
    (OUT / "plot_data").unlink()
    (OUT / "plot_data").symlink_to("/dev/full")
    assert "No space left" in fuzz("--", doors, status=3).stderr
    assert queue.items() <= stored().items() and not processes_here()


def test_the_live_screen_shows_messages_as_text(doors):
    ours, theirs = pty.openpty()
    command = [WINZE, "fuzz", "-i", seeds({"a": b"PAINT"}), "-o", "out", "-j", "1", "-E", "5000", "--", doors]
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    shown = b""
    with (
        subprocess.Popen(command, env=terminal, stdout=theirs, stderr=theirs) as process,
        open(ours, "rb") as screen,
    ):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal says that its last writer has left
            while chunk := screen.read1():
                shown += chunk
    assert process.returncode == 0, shown
    assert b"latest finds" in shown and b"[bold red]wet[/]" in shown and b"\x1b]0;" not in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # the cursor is back
