import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import winze

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the doctor fails other processors")

DOCTOR = "import sys; from winze.cli import doctor; sys.exit(doctor.run(None))"
WITHOUT_CALL = """
import errno, pyseccomp
outer = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
outer.add_rule(pyseccomp.ERRNO({}), {!r})
outer.load()
"""


def doctor(before="", *, prefix=(), **env):
    command = [*prefix, sys.executable, "-c", before + DOCTOR]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert not done.stderr
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert done.returncode == (3 if failed else 0)
    return failed, done.stdout


def test_a_good_machine_passes():
    failed, output = doctor()
    assert not failed, output
    assert "gcc" in output
    assert "winze fuzz" in output.splitlines()[-1]


def test_compilers_are_optional():
    failed, output = doctor(PATH="/nonexistent")
    assert not failed
    assert "Install gcc" in output


@pytest.mark.parametrize(
    ("answer", "call", "expected"),
    [
        ("errno.ENOSYS", "landlock_create_ruleset", ["Landlock", "confinement"]),
        ("errno.ENOSYS", "seccomp", ["confinement"]),
        (0, "landlock_restrict_self", ["confinement"]),  # accepted but not enforced
    ],
)
def test_a_kernel_that_cannot_confine_fails(answer, call, expected):
    failed, output = doctor(WITHOUT_CALL.format(answer, call))
    assert failed == expected
    assert "--unconfined" in output


def test_a_processor_without_a_rewriter_fails():
    assert doctor(prefix=["setarch", "i686"])[0] == ["processor"]


def test_a_missing_runtime_fails(tmp_path):
    shutil.copytree(Path(winze.__file__).parent, tmp_path / "winze", ignore=shutil.ignore_patterns("*.so"))
    assert doctor(PYTHONPATH=str(tmp_path))[0] == ["runtime"]
