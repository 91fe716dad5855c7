"""Exported filters are tried on running programs, and `guard check` reads them back."""

import json
import os
import shutil
import subprocess

import pyseccomp
import pytest
from guarded import guard
from hypothesis import given, settings
from hypothesis import strategies as st
from test_guard_models import STRAY_FLAGS

from winze.binary.x86_64.system import AUDIT_ARCH
from winze.errors import UsageError
from winze.guard import bpf, calls, units
from winze.guard.filters import allowed_by

CAT = "/usr/bin/cat"


def export(path, program, form, *flags):
    guard("export", program, "--format", form, "-o", path, *flags, check=True)
    return path


@pytest.fixture
def under(build):
    launcher = build("guard_launcher.c")
    return lambda *command: subprocess.run([launcher, *command], input="text", capture_output=True, text=True)


@pytest.mark.parametrize(("on_deny", "status"), [("kill", -31), ("enosys", 0), ("log", 0)])
def test_bpf(tmp_path, build, under, on_deny, status):
    strays = build("guard_strays.c", *STRAY_FLAGS)
    program = export(tmp_path / "filter", strays, "bpf", "--on-deny", on_deny)
    assert under(program, strays).stdout == "done\n"
    assert under(program, strays, "new call").returncode == status


def test_a_drop_in_resets_the_list_and_lets_the_program_run(tmp_path, under):
    drop_in = export(tmp_path / "filter.conf", CAT, "systemd", "--on-deny", "kill")
    lists = [value for name, value in units.settings(drop_in.read_bytes()) if name == "SystemCallFilter"]
    assert lists[0] == ""
    rules = pyseccomp.SyscallFilter(pyseccomp.KILL_PROCESS)
    for call in " ".join(lists).split():
        rules.add_rule(pyseccomp.ALLOW, call)
    with (tmp_path / "filter").open("wb") as file:
        rules.export_bpf(file)
    assert under(tmp_path / "filter", CAT).stdout == "text"


@pytest.mark.parametrize("runtime", ["crun", "runc"])
@pytest.mark.parametrize("no_new_privileges", [True, False])
def test_oci(tmp_path, runtime, no_new_privileges):
    def contained(seccomp):
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "root"},
            "process": {
                "args": [CAT],
                "cwd": "/",
                "env": ["PATH=/usr/bin"],
                "user": {"uid": 1, "gid": 1},
                "noNewPrivileges": no_new_privileges,
            },
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}]
            + [
                {"destination": each, "source": each, "options": ["bind", "ro"]}
                for each in ("/usr", "/lib", "/lib64")
            ],
            "linux": {"namespaces": [{"type": each} for each in ("pid", "mount", "network")], **seccomp},
        }
        (tmp_path / "config.json").write_text(json.dumps(config))
        own = ["--cgroup-manager=disabled"] if runtime == "crun" else []
        command = [runtime, "--root", tmp_path / "state", *own, "run", f"winze-test-{os.getpid()}"]
        return subprocess.run(command, cwd=tmp_path, input="text", capture_output=True, text=True, timeout=60)

    (tmp_path / "root").mkdir()
    if not shutil.which(runtime) or contained({}).stdout != "text":
        pytest.skip(f"{runtime} cannot start containers here")
    profile = json.loads(export(tmp_path / "filter.json", CAT, "oci", "--on-deny", "kill").read_text())
    assert contained({"seccomp": profile}).stdout == "text"
    profile["syscalls"][0]["names"].remove("fadvise64")
    assert contained({"seccomp": profile}).stdout == ""


def test_a_program_that_can_exec_needs_its_children_named(tmp_path, build, under):
    host = build("guard_host.c", "-O2")
    refused = guard("export", host, "--format", "oci")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "--with" in refused.stderr
    program = export(tmp_path / "filter", host, "bpf", "--with", CAT, "--on-deny", "kill")
    assert under(program, host, "start", CAT).stdout == "text"


def test_a_unit_is_covered_in_every_exec_line(tmp_path):
    unit = tmp_path / "job.service"
    unit.write_bytes(
        b"\xef\xbb\xbf[Service]\r\nExecStartPre=/bin/false\r\nExecStartPre=\r\n# ExecStop=/bin/false\r\n"
        b'ExecStart = -"/usr/bin/cat" \\\r\n  ";" ; +gzip x\r\nExecPaths=/usr\r\n'
    )
    (tmp_path / "job.service.d").mkdir()
    (tmp_path / "job.service.d/more.conf").write_text("[Service]\nExecStopPost=@/usr/bin/djpeg name\n")
    assert units.programs_of(str(unit)) == [CAT, "/usr/bin/gzip", "/usr/bin/djpeg"]
    words = (
        guard("export", "--unit", unit, "--format", "systemd", check=True).stdout.replace("=", " ").split()
    )
    assert {"copy_file_range", "fchown"} <= set(words)


@pytest.mark.parametrize("form", ["oci", "systemd", "bpf"])
def test_check_fails_with_the_path_to_a_missing_call(tmp_path, form):
    committed = export(tmp_path / "filter", CAT, form)
    assert guard("check", CAT, committed).returncode == 0
    failed = guard("check", "gzip", committed)
    assert failed.returncode == 1
    assert "(gzip)\n  -> fchmod (libc.so.6)" in failed.stdout


@pytest.mark.parametrize(
    ("content", "allowed"),
    [
        (
            "".join(f"SystemCallFilter={each}\n" for each in ("socket", "", "read reboot", "~reboot")),
            {"read"},
        ),
        ("\ufeff[Service]\r\nSystemCallFilter=~socket:EPERM \\\r\n reboot\r\n", {"read"}),
        (
            '\ufeff {"defaultAction": "SCMP_ACT_ALLOW",'
            '"syscalls": [{"names": ["read"], "action": "SCMP_ACT_KILL"}]}',
            {"socket", "reboot"},
        ),
        ('{"linux": {"seccomp": {"defaultAction": "SCMP_ACT_ERRNO"}}}', set()),
    ],
)
def test_filters_as_people_write_them(tmp_path, content, allowed):
    (tmp_path / "filter").write_bytes(content.encode())
    assert allowed_by(tmp_path / "filter", "x86_64", ["read", "socket", "reboot"]) == allowed


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.sets(st.integers(0, 334), max_size=330))
def test_bpf_allows_just_its_numbers(tmp_path_factory, numbers):
    path, names = tmp_path_factory.getbasetemp() / "numbers.bpf", calls.names("x86_64")
    path.write_bytes(bpf.number_filter(AUDIT_ARCH, numbers, bpf.KILL))
    assert allowed_by(path, "x86_64", names.values()) == {names[number] for number in numbers}


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from([b"", b"{", b'{"syscalls": ', b"SystemCallFilter=~", b"\x20\0\0\0"]),
    st.binary(max_size=40),
)
def test_any_file_is_read_or_refused(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "any-filter"
    path.write_bytes(start + rest)
    try:
        assert allowed_by(path, "x86_64", ["read"]) <= {"read"}
    except UsageError as error:
        assert "guard export" in str(error) or "JSON" in str(error) or "group" in str(error)
