"""What the tests of `winze diff` share."""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from winze.cli.main import main
from winze.diff.cohorts import STATUS_NAMES

CASES = Path(__file__).parent / "diff_cases"
COHORTS = CASES / "cohorts.jsonl"
WINZE = Path(sys.executable).with_name("winze")


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.split("\n")[:-1]]

    @property
    def json(self):
        return self.lines[0]


def diff(*words):
    """Run the command in this process, which spares each test the imports."""
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8")) for _ in range(2)]
        for fd, file in enumerate(files, 1):
            saved = os.dup(fd)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, fd)
            os.dup2(file.fileno(), fd)
        stack.enter_context(mock.patch.object(sys, "argv", ["winze", "diff", *map(str, words)]))
        stack.enter_context(contextlib.redirect_stdout(files[0]))
        status = main()
        for file in files:
            file.seek(0)
        return Done(status, *(file.read() for file in files))


def refusal(*words):
    done = diff(*words)
    assert done.status == 2, done
    return done.err


def output(status, ndecoded, result, name, position=0):
    return {
        "status": {"value": status, "name": STATUS_NAMES[status]},
        "ndecoded": ndecoded,
        "workerno": position,
        "worker_so": f"./src/worker/{name}/{name}.so",
        "len": len(result),
        "result": result,
    }


def cohort(code, *texts):
    """Every decoder takes all of the code, or fails where its text is None."""
    outputs = [
        output(2, 0, "", f"d{at}", at) if text is None else output(1, len(code) // 2, text, f"d{at}", at)
        for at, text in enumerate(texts)
    ]
    return {"nworkers": len(outputs), "input": code, "outputs": outputs}


def save(path, cohorts):
    path.write_text("".join(json.dumps(each) + "\n" for each in cohorts))
    return path
