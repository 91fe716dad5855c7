import json
import subprocess
import sys
from pathlib import Path

import pytest

WINZE = Path(sys.executable).with_name("winze")
CONTAINER = ["unshare", "--mount", sys.executable, Path(__file__).with_name("container.py")]


def test_fuzzing_needs_no_root_namespaces_fixed_addresses_or_large_shm(tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("only root can stage a container")
    command = [*CONTAINER, WINZE, "fuzz", "-o", "out", "-j", "2", "-E", "100000", "--", "djpeg"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out").stat().st_uid != 0
    figures = json.loads(subprocess.check_output([WINZE, "status", tmp_path / "out", "--json"]))
    assert figures["mode"] == "rewind" and figures["runs"] >= 100_000
    assert "Bogus marker length" in (tmp_path / "out/default/finds.jsonl").read_text()
