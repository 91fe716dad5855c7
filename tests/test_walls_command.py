"""`winze walls` as a user runs it."""

import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

WINZE = Path(sys.executable).with_name("winze")
PATIENCE = 600  # seconds; the first start compiles


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus").mkdir()
    Path("corpus/first").write_text("hello, world")


@pytest.fixture
def rooms(build):
    return build("rooms.c", "-O0", "-g")


def winze(*words, status=0):
    done = subprocess.run([WINZE, *map(str, words)], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_a_terminal_gets_a_bar_and_each_wall_in_context(rooms):
    ours, theirs = pty.openpty()
    command = [WINZE, "walls", "-i", "corpus", "--", rooms]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        screen = subprocess.run(["cat"], stdin=ours, capture_output=True).stdout.decode()
        text = process.stdout.read().decode()
    os.close(ours)
    assert "Running the corpus" in screen and "100%" in screen and "winze walls --break" in screen
    first, apart = text.split("\nOptions:")
    for words in (
        ">    30 | if (strcmp(data + 7",
        "by 1 input",
        '"world"',
        "bytes 7-11 of corpus/first",
        "inner",
    ):
        assert words in first
    assert "variable ROOMS_SETTING" in apart and "calloc to fail" in apart and "variable" not in first


def test_breaking_leaves_the_corpus_alone_and_names_a_command_that_goes_on(rooms):
    done = winze("walls", "-i", "corpus", "--json", "--break", "-o", "kit", "--", rooms)
    walls = json.loads(done.stdout)
    assert walls[0].keys() >= {
        "function",
        "file",
        "line",
        "cause",
        "seen",
        "wanted",
        "bytes",
        "behind",
        "fix",
    }
    assert [bool(wall["fix"]["input"]) for wall in walls] == [
        wall["cause"] not in ("option", "resource") for wall in walls
    ]
    assert Path(walls[0]["fix"]["input"]).read_text() == "hello, LARGE"
    assert [path.read_text()[0] for path in Path("kit/crashes").iterdir()] == ["!"]
    assert [path.name for path in Path("corpus").iterdir()] == ["first"]

    _, *words = shlex.split(done.stderr.splitlines()[-1].removeprefix("Next:"))
    winze(words[0], "-j", 1, "-E", 1, *words[1:])
    after = json.loads(winze("walls", "out", "--json").stdout)
    assert walls[0]["line"] not in [wall["line"] for wall in after if wall["function"] == "main"]


def test_only_the_inputs_of_an_afl_folder_are_read(rooms):
    for name, content in {"queue/id:000000": "hello", "crashes/id:000000": "!", "fuzzer_stats": "x#"}.items():
        Path("afl/default", name).parent.mkdir(parents=True, exist_ok=True)
        Path("afl/default", name).write_text(content)
    functions = json.loads(winze("walls", "-i", "afl", "--unreached", "--json", "--", rooms).stdout)
    assert [each["function"] for each in functions] == ["recover", "setting", "inner", "small", "large"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "Name a campaign"),
        (["corpus"], "holds no winze campaign"),
        (["-i", "corpus"], "Name the program"),
        (["-i", "nowhere", "--", "cat"], "no file or folder nowhere"),
        (["-i", "corpus", "-o", "kit", "--", "cat"], "options of --break"),
        (["-i", "corpus", "--break", "-o", "corpus/new", "--", "cat"], "into the corpus"),
        (["-i", "corpus", "--break", "-o", "corpus/first", "--", "cat"], "into the corpus"),
        (["-i", "corpus", "--", "true"], "never reads its input"),
    ],
)
def test_bad_use_names_its_cause(words, said):
    assert said in winze("walls", *words, status=2).stderr
