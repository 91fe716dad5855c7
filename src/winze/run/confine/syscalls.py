"""The system-call filter: an allow-list that closes what Landlock leaves open.

A call that is not named here fails with ENOSYS, as on an older kernel, so that libraries take their
fall-back: from clone3 to clone and from openat2 to openat, whose flags a filter can read.
"""

import ctypes
import errno
import fcntl
import functools
import os
import socket
import struct
import termios
from collections.abc import Iterator
from dataclasses import dataclass

from winze.errors import MachineError
from winze.run.confine import attributes, libc

_MEMORY = """
    brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall mseal
    remap_file_pages memfd_create membarrier mbind get_mempolicy set_mempolicy map_shadow_stack
    pkey_alloc pkey_free pkey_mprotect shmdt
"""
_DESCRIPTORS = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close close_range
    dup dup2 dup3 pipe pipe2 sendfile splice tee vmsplice copy_file_range ftruncate fallocate flock
    fsync fdatasync sync_file_range fadvise64 readahead eventfd eventfd2 signalfd signalfd4
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
"""
_LOOKING_AT_FILES = """
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
"""
_JUDGED_BY_LANDLOCK = """
    creat mkdir mkdirat mknod mknodat rmdir unlink unlinkat rename renameat renameat2 link linkat
    symlink symlinkat ptrace process_vm_readv process_vm_writev
"""
_SOCKET_PAIRS = """
    sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shutdown getsockname getpeername getsockopt setsockopt
"""
_TIME_AND_SIGNALS = """
    time times gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer setitimer
    timer_create timer_settime timer_gettime timer_getoverrun timer_delete
    timerfd_create timerfd_settime timerfd_gettime pause sigaltstack restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend
"""
_OWN_PROCESS = """
    execve execveat exit exit_group wait4 waitid pidfd_open prctl arch_prctl personality rseq
    futex futex_waitv futex_wait futex_wake futex_requeue set_tid_address set_robust_list get_robust_list
    getpid getppid gettid getpgid getpgrp getsid getcpu getrandom getrlimit getrusage getpriority ioprio_get
    getuid geteuid getresuid getgid getegid getresgid getgroups capget capset uname sysinfo
    setuid setreuid setresuid setfsuid setgid setregid setresgid setfsgid setgroups
    sched_yield sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval
    sched_get_priority_max sched_get_priority_min
    landlock_create_ruleset landlock_add_rule landlock_restrict_self
"""
_ALLOWED = (
    _MEMORY
    + _DESCRIPTORS
    + _LOOKING_AT_FILES
    + _JUDGED_BY_LANDLOCK
    + _SOCKET_PAIRS
    + _TIME_AND_SIGNALS
    + _OWN_PROCESS
).split()

# Ordinary calls, for which "not permitted" tells the user more than "not implemented".
_REFUSED = (
    *("socket", "connect", "bind", "listen", "accept", "accept4"),
    *("setsid", "setpgid", "unshare", "setns", "mount", "chroot", "utime", "utimes", "futimesat"),
)
# Programs that copy attributes carry on quietly where the file system has none.
_UNSUPPORTED = ("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr")

CREATE_TASK = ("clone", "fork", "vfork")
SET_LIMIT = ("setrlimit", "prlimit64")
# Their first argument is a process or thread id, where 0 never reaches outside the target.
AIMED_AT_A_TASK = (
    *("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"),
    *("sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"),
)

_TCGETS2 = 0x802C542A
_BLKGETSIZE64 = 0x80081272
_FS_IOC_GETFLAGS = 0x80086601
_FS_IOC_FIEMAP = 0xC020660B
_PAGEMAP_SCAN = 0xC0606610
_PROCMAP_QUERY = 0xC0686611
_IOCTLS = (
    *(termios.TCGETS, _TCGETS2, termios.TIOCGWINSZ, termios.TIOCGPGRP),
    *(termios.FIONREAD, termios.FIONBIO, termios.FIOCLEX, termios.FIONCLEX),
    *(_BLKGETSIZE64, _FS_IOC_GETFLAGS, _FS_IOC_FIEMAP, _PAGEMAP_SCAN, _PROCMAP_QUERY),
)
# Left out: owners, leases and notices, all of which end in a signal.
_FCNTLS = (
    *(fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL),
    *(fcntl.F_GETLK, fcntl.F_SETLK, fcntl.F_SETLKW, fcntl.F_OFD_GETLK, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW),
    *(fcntl.F_GETPIPE_SZ, fcntl.F_SETPIPE_SZ, fcntl.F_GET_SEALS, fcntl.F_ADD_SEALS),
)

_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int argument, so the filter must too
_SOCKET_TYPE = 0xF
_IPC_STAT = 2
_SET_MODE_FILTER = 1
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE_RECV = 1 << 5  # Linux 5.19, like Landlock ABI 2
_INSTRUCTION_BYTES = 8
_BINARY_TREE = 2


@dataclass(frozen=True)
class Filter:
    program: bytes
    seccomp_number: int
    supervised: dict[int, str]  # the calls that wait for the supervisor, by number

    def install(self) -> int:
        """Filter the calling process, and return the descriptor on which its questions arrive."""
        code = ctypes.create_string_buffer(self.program)
        header = struct.pack("HP", len(self.program) // _INSTRUCTION_BYTES, ctypes.addressof(code))
        flags = _NEW_LISTENER | _WAIT_KILLABLE_RECV
        return libc.call("syscall", self.seccomp_number, _SET_MODE_FILTER, flags, header)


@functools.lru_cache(maxsize=8)
def compile_filter(segments: tuple[int, ...] = ()) -> Filter:
    try:
        import pyseccomp as seccomp
    except RuntimeError:
        raise MachineError(
            "libseccomp is not installed, so winze cannot confine the target.\n"
            "Install it (libseccomp2 on Debian and Ubuntu, libseccomp on Fedora), or pass --unconfined."
        ) from None

    def number(name: str) -> int:
        return int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
    rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.ERRNO(errno.ENOSYS))
    rules.set_attr(seccomp.Attr.CTL_OPTIMIZE, _BINARY_TREE)
    supervised = {}
    for action, name, *conditions in _rules(segments):
        if number(name) < 0:  # this processor, or this libseccomp, has no such call
            continue
        rules.add_rule(action, name, *conditions)
        if action == seccomp.NOTIFY:
            supervised[number(name)] = name
    with open(os.memfd_create("filter"), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        return Filter(file.read(), number("seccomp"), supervised)


def _rules(segments: tuple[int, ...]) -> Iterator[tuple[int, str, *tuple[object, ...]]]:
    """Yield an action, a call and conditions on its arguments. No two rules overlap."""
    from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, NE, NOTIFY, Arg

    refuse = ERRNO(errno.EPERM)
    for name in _ALLOWED:
        yield ALLOW, name
    for name in _REFUSED:
        yield refuse, name
    for name in _UNSUPPORTED:
        yield ERRNO(errno.EOPNOTSUPP), name

    for name in (*CREATE_TASK, *attributes.CALLS, "setrlimit", "setpriority"):
        yield NOTIFY, name
    for name in AIMED_AT_A_TASK:
        yield ALLOW, name, Arg(0, EQ, 0)
        yield NOTIFY, name, Arg(0, NE, 0)
    yield ALLOW, "prlimit64", Arg(2, EQ, 0)
    yield NOTIFY, "prlimit64", Arg(2, NE, 0)

    # Landlock ABI 2 sees O_TRUNC only when the file is also opened for writing.
    for name, flags in (("open", 1), ("openat", 2)):
        yield ALLOW, name, Arg(flags, MASKED_EQ, os.O_TRUNC, 0)
        for mode in range(4):
            action = ALLOW if mode in (os.O_WRONLY, os.O_RDWR) else refuse
            yield action, name, Arg(flags, MASKED_EQ, os.O_TRUNC | 3, os.O_TRUNC | mode)

    # One end of a datagram pair can send to any address; a connected stream cannot.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        yield ALLOW, "socketpair", Arg(0, EQ, socket.AF_UNIX), Arg(1, MASKED_EQ, _SOCKET_TYPE, kind)

    for segment in segments:
        yield ALLOW, "shmat", Arg(0, MASKED_EQ, _INT, segment)
        yield ALLOW, "shmctl", Arg(0, MASKED_EQ, _INT, segment), Arg(1, MASKED_EQ, _INT, _IPC_STAT)
    for request in _IOCTLS:
        yield ALLOW, "ioctl", Arg(1, MASKED_EQ, _INT, request)
    for command in _FCNTLS:
        yield ALLOW, "fcntl", Arg(1, MASKED_EQ, _INT, command)
    # O_ASYNC on a terminal sends SIGIO to whoever is in its foreground.
    yield ALLOW, "fcntl", Arg(1, MASKED_EQ, _INT, fcntl.F_SETFL), Arg(2, MASKED_EQ, os.O_ASYNC, 0)
    # A program may tighten its own filter, but not become its own supervisor.
    yield ALLOW, "seccomp", Arg(1, MASKED_EQ, _NEW_LISTENER, 0)
