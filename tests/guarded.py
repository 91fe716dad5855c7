"""Run `winze guard` as a user does."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

WINZE = str(Path(sys.executable).with_name("winze"))
MODELS = ["set", "digraph", "callgraph", "stack"]


def guard(*words, **options):
    command = [WINZE, "guard", *map(str, words)]
    return subprocess.run(command, **{"capture_output": True, "text": True, "timeout": 120} | options)


def run(command, *flags, **options):
    """The finished process, with what --json wrote as its `figures`."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "figures.json")
        done = guard("run", "--json", file, *flags, "--", *command, **options)
        done.figures = json.loads(file.read_text()) if file.exists() else None
    return done


def shown(program, *flags):
    return json.loads(guard("show", program, "--json", *flags, check=True).stdout)
