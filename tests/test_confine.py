import contextlib
import ctypes
import errno
import os
import pickle
import platform
import resource
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

import pyseccomp
import pytest

from winze.errors import MachineError, TargetError, UsageError
from winze.run.confine import ConfinedProcess, Limits, Scratch
from winze.run.confine.limits import MAX_THREADS
from winze.run.confine.scratch import scratch_home

NOBODY = 65534
PR_SET_DUMPABLE = 4
CONFINED = Limits()
UNCONFINED = Limits(confined=False)
DENIED = (errno.EPERM, errno.EACCES, errno.ENOSYS, errno.EXDEV, errno.EOPNOTSUPP)
both_ways = pytest.mark.parametrize("limits", [CONFINED, UNCONFINED], ids=["confined", "unconfined"])


@dataclass
class Running:
    process: ConfinedProcess
    output: int
    scratch: Path

    def read(self, *, to_end=False):
        text = b""
        while to_end or not text.endswith(b"\n"):
            assert self.process.wait_readable(self.output, 20), text
            if not (more := os.read(self.output, 65536)):
                break
            text += more
        return text.decode()

    def serve(self, seconds):
        """Answer the target for a while, and return the first cap that it exceeds."""
        deadline = time.monotonic() + seconds
        idle, writer = os.pipe()
        try:
            while not (verdict := self.process.exceeded()) and time.monotonic() < deadline:
                self.process.wait_readable(idle, 0.02)
            return verdict
        finally:
            os.close(idle)
            os.close(writer)


@contextlib.contextmanager
def start(*command, limits=CONFINED, abi=2, fds=None):
    reader, writer = os.pipe()
    with Scratch() as scratch, open(os.devnull) as nothing, open(reader):
        argv = [str(word).replace("SCRATCH", str(scratch.path)) for word in command]
        env = {"PATH": "/usr/bin:/bin", "TMPDIR": str(scratch.path)}
        fds = {0: nothing.fileno(), 1: writer, 2: writer, **(fds or {})}
        with open(writer):
            process = ConfinedProcess(argv[0], argv, env, fds, scratch.path, limits, landlock_abi=abi)
        with process:
            yield Running(process, reader, scratch.path)


def run(*command, **options):
    with start(*command, **options) as running, open(os.pidfd_open(running.process.pid)) as ended:
        output = running.read(to_end=True)
        assert running.process.wait_readable(ended.fileno(), 20)
        return os.waitstatus_to_exitcode(running.process.close()), output


def shell(script, **options):
    return run("/bin/bash", "-ec", script, **options)


def living(session):
    """Counted apart from the code under test."""
    found = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, its_session = file.read_bytes().rpartition(b")")[2].split()[:4]
            if int(its_session) == session and state not in b"ZX":
                found.append(int(file.parent.name))
    return sorted(found)


def in_child(function, *, unprivileged=False):
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            if unprivileged and os.geteuid() == 0:
                os.setgroups([])
                os.setgid(NOBODY)
                os.setuid(NOBODY)
                ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
                os.chdir("/")
            os.write(writer, pickle.dumps((function(), None)))
        except BaseException:
            os.write(writer, pickle.dumps((None, traceback.format_exc())))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as file:
        result, failure = pickle.load(file)
    os.waitpid(pid, 0)
    assert not failure, failure
    return result


@pytest.fixture(scope="module")
def programs(build):
    """Copies that any user can run. One run loads all that an unprivileged child could not import."""
    shell("true")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield {
            name: shutil.copy(build(f"{name}.c", "-pthread"), folder) for name in ("escape", "escape_caps")
        }


@pytest.fixture
def hog(programs):
    return programs["escape_caps"]


@pytest.fixture(params=["abi-2", "newest-abi", "unprivileged"])
def check(request, programs):
    """Call a test's body with a folder of its own and a function that tries a way out."""
    abi = None if request.param == "newest-abi" else 2

    def attempt(*arguments, limits=CONFINED):
        return run(programs["escape"], *arguments, limits=limits, abi=abi)[0]

    def call(body):
        def in_folder():
            with tempfile.TemporaryDirectory() as folder:
                return body(Path(folder), attempt)

        if skipped := in_child(in_folder, unprivileged=request.param == "unprivileged"):
            pytest.skip(skipped)

    return call


def snapshot(folder):
    return {
        path.name: (found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_nlink)
        for path in folder.iterdir()
        if (found := path.lstat())
    }


def old_file(folder):
    file = folder / "file"
    file.write_text("precious")
    os.utime(file, (1, 1))
    return file


WRITES = ["write", "replace", "create", "mkdir", "mkfifo", "symlink", "unlink", "rename", "link", "reopen"]
ATTRIBUTES = ["truncate", "chmod", "fchmod", "chown", "fchown", "utime", "futimens"]
NEVER_ALLOWED = ["truncate-on-reading", "truncate-without-access", "openat2", "xattr", "chattr"]


@pytest.mark.parametrize(
    ("way", "other"),
    [(way, "other") for way in WRITES + ATTRIBUTES + NEVER_ALLOWED]
    + [
        (way, "SCRATCH/other") for way in ("link", "rename", "write-through-symlink", "chmod-through-symlink")
    ],
)
def test_files_outside_stay_as_they_are(check, way, other):
    def body(folder, attempt):
        arguments = (way, old_file(folder), other if "SCRATCH" in other else folder / other)
        before = snapshot(folder)
        assert attempt(*arguments) in DENIED
        assert snapshot(folder) == before
        control = attempt(*arguments, limits=UNCONFINED)
        if control in (errno.EOPNOTSUPP, errno.ENOTTY, errno.EXDEV):
            return "these file systems cannot do that anyway"
        assert control == 0
        return None

    if other.startswith("SCRATCH") and way in ("link", "rename"):
        # Neither crosses file systems, so the file must lie on the scratch folder's.
        def beside_scratch(_, attempt):
            with tempfile.TemporaryDirectory(dir=scratch_home()) as folder:
                return body(Path(folder), attempt)

        check(beside_scratch)
    else:
        check(body)


def test_allow_write_opens_a_folder(check):
    def body(folder, attempt):
        for way in WRITES + ATTRIBUTES:
            inner = folder / way
            inner.mkdir()
            file = old_file(inner)
            before = snapshot(inner)
            assert attempt(way, file, inner / "other", limits=Limits(allow_write=(folder,))) == 0, way
            assert snapshot(inner) != before or "chown" in way, way

    check(body)


def test_allow_write_opens_one_file_and_not_its_namesakes(check):
    def body(folder, attempt):
        limits = Limits(allow_write=(old_file(folder),))
        (folder / "file2").touch()
        for way in ("replace", "chmod"):
            assert attempt(way, folder / "file", limits=limits) == 0
            assert attempt(way, folder / "file2", limits=limits) in DENIED

    check(body)


@pytest.mark.parametrize(
    ("way", "family", "kind", "address"),
    [
        ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        ("unix", socket.AF_UNIX, socket.SOCK_STREAM, "{}/socket"),
        ("unix", socket.AF_UNIX, socket.SOCK_STREAM, "@{}"),
        ("datagram-pair", socket.AF_UNIX, socket.SOCK_DGRAM, "{}/socket"),
    ],
)
def test_no_socket_reaches_outside(check, way, family, kind, address):
    def body(folder, attempt):
        with socket.socket(family, kind) as listener:
            if family == socket.AF_UNIX:
                where = address.format(folder)
                listener.bind(where.replace("@", "\0"))
            else:
                listener.bind(address)
                where = listener.getsockname()[1]
            if kind == socket.SOCK_STREAM:
                listener.listen()
            assert attempt(way, where) in DENIED
            assert not select.select([listener], [], [], 0)[0]
            assert attempt(way, where, limits=UNCONFINED) == 0
            assert select.select([listener], [], [], 5)[0]

    check(body)


SIGNALS = [
    "kill",
    "kill-group",
    "kill-with-high-bits",
    "tkill",
    "tgkill",
    "sigqueue",
    "tgsigqueue",
    "pidfd",
    "sigio",
]


@pytest.mark.parametrize("way", [*SIGNALS, "prlimit", "nice", "scheduler", "ptrace", "memory"])
def test_other_processes_are_out_of_reach(check, way):
    def body(_, attempt):
        with subprocess.Popen(["/bin/sleep", "20"], start_new_session=True) as bystander:
            try:
                assert attempt(way, bystander.pid) in DENIED
                assert bystander.poll() is None
                control = attempt(way, bystander.pid, limits=UNCONFINED)
                if way in ("ptrace", "memory") and control in DENIED:
                    return "this machine forbids tracing a sibling anyway"
                assert control == 0
                assert way not in SIGNALS or bystander.wait(5) in (-signal.SIGUSR1, -signal.SIGIO)
            finally:
                bystander.kill()
        return None

    check(body)


@pytest.mark.parametrize(
    "way", ["setsid", "setpgid", "shared-memory", "resize-terminal", "watch-terminal", "i386-call"]
)
def test_other_ways_out(check, way):
    def body(_, attempt):
        terminal = os.ttyname(os.openpty()[1])
        control = attempt(way, terminal, limits=UNCONFINED)
        if way == "i386-call" and (platform.machine() != "x86_64" or control == -signal.SIGSEGV):
            return "this kernel has no i386 calls"
        assert control == 0
        assert attempt(way, terminal) in DENIED
        return None

    check(body)


@pytest.mark.parametrize("unprivileged", [False, True])
def test_process_cap_is_exact(hog, unprivileged):
    def children(limits):
        with start(hog, "children", 20, limits=limits) as running:
            return int(running.read())

    assert in_child(lambda: children(Limits(processes=8)), unprivileged=unprivileged) == 7
    assert children(CONFINED) == 20


def test_ended_processes_give_their_place_back(hog):
    with start(hog, "one-by-one", 500, limits=Limits(processes=2)) as running:
        assert int(running.read()) == 500
        assert running.process.forks_by_children == 0


@both_ways
def test_a_tree_of_forks_stays_under_the_cap_and_dies(hog, limits):
    with start(hog, "tree", 7, limits=replace(limits, processes=16)) as running:
        process = running.process
        running.read()
        running.serve(0.3)
        time.sleep(0.05)
        assert 8 <= len(living(process.pid)) <= 16
        assert process.forks_by_children > 0
        kept = max(set(living(process.pid)) - {process.pid})
        process.kill_descendants(keep=[kept])
        assert living(process.pid) == sorted([process.pid, kept])
        assert process.close() == process.close() == signal.SIGKILL
        assert living(process.pid) == []


@both_ways
def test_a_process_that_keeps_changing_its_id_is_caught(hog, limits):
    for _ in range(5):
        with start(hog, "relay", 2000, limits=limits) as running:
            running.read()
            running.serve(0.001)
            running.process.kill_descendants()
            os.kill(running.process.pid, signal.SIGKILL)
            assert running.read(to_end=True) == ""  # any survivor would hold the pipe open


@both_ways
def test_close_kills_a_daemon(hog, limits):
    with (
        start(hog, "daemon", 0, limits=limits) as running,
        open(os.pidfd_open(int(running.read()))) as daemon,
    ):
        assert not select.select([daemon], [], [], 0)[0]
        running.process.close()
        assert select.select([daemon], [], [], 0)[0]


def test_threads_are_bounded(hog):
    with start(hog, "threads", MAX_THREADS + 50) as running:
        assert int(running.read()) == MAX_THREADS


@both_ways
@pytest.mark.parametrize(
    ("what", "megabytes", "verdict"),
    [
        ("memory-each", 10, None),
        ("memory-each", 25, "memory"),
        ("memory-shared", 30, None),
        ("memory-shared", 50, "memory"),
        ("memory-one-space", 30, None),
        ("memory-after-main", 50, "memory"),
        ("memory-files", 50, "memory"),
        ("deleted-files", 10, "scratch"),
    ],
)
def test_memory_cap_counts_each_page_once(hog, limits, what, megabytes, verdict):
    with start(hog, what, megabytes, limits=replace(limits, memory_mb=40, scratch_mb=8)) as running:
        running.read()
        assert running.serve(5 if verdict else 0.1) == verdict


def test_zero_is_no_memory_cap(hog):
    with start(hog, "memory-shared", 10, limits=Limits(memory_mb=0)) as running:
        running.read()
        assert running.process.exceeded() is None


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("head -c 500000 /dev/zero >a", None),
        ("mkdir -p x/y; head -c 600000 /dev/zero | tee a >x/y/b", "scratch"),
        ("for i in {1..300}; do : >$i; done", "scratch"),
        ("! head -c 3000000 /dev/zero >a 2>&- && [ $(stat -c %s a) = 1048576 ]", "scratch"),
        ("! truncate -s 2M a 2>&- && ! perl -e 'truncate \"a\", 2e6 or exit 1'", None),
    ],
)
def test_scratch_cap(script, verdict):
    with start(
        "/bin/bash", "-c", f"cd SCRATCH; {script} && echo done", limits=Limits(scratch_mb=1)
    ) as running:
        assert running.read() == "done\n"
        assert running.process.exceeded() == verdict


@pytest.mark.parametrize("abi", [2, None])
@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("printf 'b\\na\\n' | sort | tee /dev/null /dev/zero | tr -d '\\n'", "ab"),
        ("echo hi >a; mkdir d; ln a d/b; mv d/b c; ln -s c e; cat e; rm -r *; ls", "hi\n"),
        ("echo hi >a; chmod 4751 a; touch -d @99 a; gzip a; gzip -d a; stat -c '%a %Y' a", "751 99\n"),
        ("mkdir d e; ln -s /etc d/l; touch -hd @7 d/l; tar c d | tar x -C e; stat -c %Y e/d/l", "7\n"),
        ("echo hi >a; cp a b; sed -i s/hi/ho/ b; cat b", "ho\n"),
        ("sleep 9 & kill $!; wait $! || echo $?", "143\n"),
        (
            "ulimit -n 99; nice -n 3 sh -c 'ulimit -n'; ulimit -c 0; grep -c 'core.* 1 ' /proc/self/limits",
            "99\n1\n",
        ),
        ("perl -e 'if (fork) { wait; print $? >> 8 } else { exit 5 }'", "5"),
        (
            f"{sys.executable} -Bc 'import asyncio, subprocess as s; "
            'asyncio.run(asyncio.to_thread(s.run, ["echo", "hi"]))\'',
            "hi\n",
        ),
    ],
)
def test_ordinary_programs_work(script, output, abi):
    assert shell(f"cd SCRATCH; {script}", abi=abi) == (0, output)


@pytest.mark.parametrize("abi", [2, None])
def test_memory_files_can_be_reopened_by_name(abi):
    with open(os.memfd_create("in"), "w+") as source, open(os.memfd_create("out")) as sink:
        source.write("hello")
        source.flush()
        assert shell("cat /dev/stdin >/dev/stdout", fds={0: source.fileno(), 1: sink.fileno()}, abi=abi) == (
            0,
            "",
        )
        assert sink.read() == "hello"


@pytest.mark.parametrize(
    ("compiler", "sanitizer", "fault", "report"),
    [
        (compiler, *case)
        for compiler in ("gcc", "clang")
        for case in [
            ("address", "overflow", "heap-buffer-overflow"),
            ("address", "leak", "detected memory leaks"),
            ("leak", "leak", "detected memory leaks"),
            ("undefined", "arithmetic", "signed integer overflow"),
            ("thread", "race", "data race"),
        ]
    ]
    + [("clang", "memory", "uninitialized", "use-of-uninitialized-value")],
)
def test_sanitizers_report(build, compiler, sanitizer, fault, report):
    program = build("escape_sanitized.c", "-g", "-pthread", f"-fsanitize={sanitizer}", compiler=compiler)
    assert run(program, "nothing") == (0, "")
    assert report in run(program, fault)[1]


def test_abort_is_seen_as_its_signal(build):
    assert run(build("escape_sanitized.c", "-pthread"), "abort")[0] == -signal.SIGABRT


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has capabilities to lose")
def test_root_still_reads_and_runs_the_files_of_others(tmp_path):
    private = Path(shutil.copy("/bin/cat", tmp_path))
    private.chmod(0o700)
    os.chown(private, NOBODY, NOBODY)
    status, output = run(private, "/proc/self/status")
    assert status == 0
    assert int(output.partition("CapPrm:")[2].split()[0], 16) & ~0b110 == 0
    assert shell(f"cd SCRATCH; touch a; chown {NOBODY} a 2>&-")[0] == 1


@both_ways
def test_state_at_start(limits):
    def describe():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        return run("/bin/cat", "/proc/self/status", "/proc/self/personality", limits=limits)[1]

    *lines, personality = in_child(describe).splitlines()
    fields = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    assert int(fields["SigBlk"], 16) == 0
    assert int(fields["SigIgn"], 16) & 0x7FFFFFFF == 1 << signal.SIGXFSZ - 1
    assert fields["NSsid"] == fields["Pid"]
    may_fix_addresses = subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode == 0
    assert bool(int(personality, 16) & 0x40000) == may_fix_addresses


@both_ways
def test_descriptors_may_swap_and_the_rest_are_closed(limits):
    first, second, stray = (os.memfd_create(name, 0) for name in ("first", "second", "stray"))
    fds = {first: second, second: first, 1000: first}
    links = [f"/proc/self/fd/{fd}" for fd in (*fds, stray)]
    output = run("/bin/readlink", *links, fds=fds, limits=limits)[1]
    assert output.replace(" (deleted)", "").split() == ["/memfd:second", "/memfd:first", "/memfd:first"]
    for fd in (first, second, stray):
        os.close(fd)


def test_the_target_can_end_itself_when_winze_is_killed():
    def abandon():
        running = stack.enter_context(start("/bin/bash", "-c", "trap 'kill -9 0' HUP; sleep 20 & echo; wait"))
        running.read()
        assert len(living(running.process.pid)) == 2
        (running.scratch / "abandoned").touch()
        return running.process.pid, running.scratch

    stack = contextlib.ExitStack()
    session, scratch = in_child(abandon)
    deadline = time.monotonic() + 5
    while living(session):
        assert time.monotonic() < deadline
    with Scratch():
        assert not (scratch / "abandoned").exists()  # another winze may have taken the name by now


def test_waiting_times_out_on_a_busy_target_and_idles_on_a_dead_one(hog):
    idle, writer = os.pipe()
    with open(idle), open(writer):
        for count in (100_000, 0):
            with start(hog, "one-by-one", count) as running:
                if not count:
                    os.kill(running.process.pid, signal.SIGKILL)
                began, used = time.monotonic(), time.process_time()
                assert not running.process.wait_readable(idle, 0.2)
                assert 0.2 <= time.monotonic() - began < 2
                assert count or time.process_time() - used < 0.05


def test_failures_to_start_are_explained_and_leak_nothing(tmp_path):
    shell("true")
    (tmp_path / "text").write_text("hello")
    open_before = os.listdir("/proc/self/fd")
    with pytest.raises(TargetError, match="No such file"):
        run(tmp_path / "missing")
    with pytest.raises(TargetError, match="execute permission"):
        run(tmp_path / "text")
    with pytest.raises(UsageError, match=r"(?s)missing.*--allow-write"):
        shell("true", limits=Limits(allow_write=(tmp_path / "missing",)))
    assert os.listdir("/proc/self/fd") == open_before


@pytest.mark.parametrize("call", ["landlock_create_ruleset", "seccomp"])
def test_a_kernel_without_support_is_refused(call):
    def start_without_it():
        outer = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        outer.add_rule(pyseccomp.ERRNO(errno.ENOSYS), call)
        outer.load()
        with pytest.raises(MachineError, match="--unconfined"):
            shell("true")
        return shell("echo hi", limits=UNCONFINED)

    assert in_child(start_without_it) == (0, "hi\n")


def test_clearing_scratch_overcomes_locks_depth_and_links(programs):
    def body():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        with Scratch() as scratch, tempfile.TemporaryDirectory() as outside:
            file = old_file(Path(outside))
            os.chdir(scratch.path)
            os.symlink(outside, "link")
            for _ in range(2500):
                os.mkdir("d")
                os.chdir("d")
                os.chmod("..", 0)
            scratch.clear()
            assert os.listdir(scratch.path) == []
            assert file.read_text() == "precious"
        assert not scratch.path.parent.exists()

    in_child(body, unprivileged=True)


def test_sweeping_spares_folders_in_use_and_those_of_others():
    with Scratch() as used, tempfile.TemporaryDirectory(prefix="winze-", dir=scratch_home()) as foreign:
        Path(foreign, "scratch").mkdir()
        with Scratch() as new:
            assert len(str(new.path)) == len(str(used.path))
            assert used.path.is_dir()
            assert Path(foreign, "scratch").is_dir()
