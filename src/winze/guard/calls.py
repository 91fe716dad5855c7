"""What the guard knows about each system call, by name. The sources are the calls' manual pages."""

import functools
import mmap
import os
from typing import NamedTuple

from winze.errors import MachineError

NUMBER_LIMIT = 512
PATH = "p"
_NAMELESS = "syscall_"
# A letter for each argument: a path, or another value. Calls not named here have their first one checked.
_SIGNATURES = {
    "": """getpid getppid gettid getuid geteuid getgid getegid getpgrp setsid fork vfork pause sync
        sched_yield munlockall inotify_init rt_sigreturn restart_syscall vhangup""",
    "p": "chdir chroot rmdir unlink acct swapoff",
    "pi": "stat lstat statfs access mkdir creat chmod truncate utime utimes umount2 swapon memfd_create",
    "pii": "open execve readlink chown lchown mknod listxattr llistxattr",
    "pp": "rename link symlink pivot_root removexattr lremovexattr",
    "ppii": "getxattr lgetxattr setxattr lsetxattr",
    "pppi": "mount",
    "ipi": "unlinkat mkdirat fchmodat faccessat futimesat inotify_add_watch openat2",
    "ipii": "openat newfstatat readlinkat faccessat2 utimensat mknodat statx fchmodat2",
    "ipiii": "execveat fchownat",
    "ipip": "renameat renameat2 linkat",
    "pip": "symlinkat",
    "ii": """kill tkill dup2 flock fchmod ftruncate listen shutdown munmap setpgid setreuid setregid pipe2
        getpriority getrlimit setrlimit eventfd2 timerfd_create setns arch_prctl pidfd_open clock_nanosleep
        getcwd fstat setgroups mlock munlock""",
    "iii": """read write readv writev lseek ioctl fcntl dup3 socket socketpair connect bind sendmsg recvmsg
        mprotect madvise msync tgkill setresuid setresgid setpriority fchown getrandom poll seccomp wait4
        getdents64 rt_sigprocmask rt_sigaction futex shmget shmat close_range prlimit64 prctl
        sched_getaffinity sched_setaffinity""",
    "iiii": "pread64 pwrite64 sendto recvfrom accept4 mremap fadvise64 waitid ptrace pkey_mprotect",
    "iiiii": "mmap setsockopt getsockopt",
}
_SIGNATURE_OF = {call: signature for signature, calls in _SIGNATURES.items() for call in calls.split()}


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


DANGEROUS = {
    "start programs": _names("execve execveat fork vfork clone clone3"),
    "make memory executable": _names("mmap mprotect pkey_mprotect shmat personality uselib"),
    "use the network": _names("socket connect bind listen accept accept4 sendto sendmsg sendmmsg setsockopt"),
    "change files": _names(
        """open openat openat2 creat open_by_handle_at truncate ftruncate fallocate unlink unlinkat rmdir
        mkdir mkdirat mknod mknodat rename renameat renameat2 link linkat symlink symlinkat chmod fchmod
        fchmodat fchmodat2 chown fchown lchown fchownat utime utimes utimensat futimesat setxattr lsetxattr
        fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat mount umount2 fsopen
        fsconfig fsmount fspick open_tree move_mount mount_setattr swapon swapoff acct quotactl"""
    ),
    "change privileges": _names(
        """setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups capset prctl
        seccomp chroot pivot_root unshare setns keyctl add_key request_key bpf perf_event_open iopl ioperm
        init_module finit_module delete_module kexec_load kexec_file_load reboot sethostname setdomainname
        settimeofday clock_settime clock_adjtime adjtimex userfaultfd"""
    ),
    "change other processes": _names(
        """kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal pidfd_getfd ptrace
        process_vm_writev process_vm_readv process_madvise setpriority ioprio_set sched_setaffinity
        sched_setscheduler sched_setparam sched_setattr setpgid migrate_pages move_pages"""
    ),
}
_SENSITIVE = frozenset().union(*DANGEROUS.values())
_HARMLESS = _names(
    """brk munmap mremap madvise futex sched_yield time gettimeofday clock_gettime clock_getres getcpu
    nanosleep clock_nanosleep poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2"""
)

# The kernel starts a call again if a signal meant for any thread wakes it. These never sleep.
NEVER_REPEATED = _names(
    """getpid getppid gettid getuid geteuid getgid getegid getpgrp getpgid getsid getresuid getresgid
    getgroups getpriority getrlimit getrusage prlimit64 umask uname sysinfo times time gettimeofday
    clock_gettime clock_getres alarm sched_yield sched_getaffinity rt_sigaction rt_sigprocmask sigaltstack
    set_robust_list set_tid_address rseq exit exit_group kill tkill tgkill dup dup2 dup3 close pipe pipe2
    socket socketpair getcwd"""
)
RESTART, SIGNAL_RETURN = "restart_syscall", "rt_sigreturn"
RESUMED_BY_RESTART = _names("nanosleep clock_nanosleep futex poll futex_wait")
FROM_VDSO = _names("clock_gettime clock_getres gettimeofday time getcpu getrandom")
# Work queued on a ring makes no system call, so no filter sees it.
IO_URING = _names("io_uring_setup io_uring_enter io_uring_register")
EXEC = _names("execve execveat")
CLONE_UNTRACED = 0x800000

KINDS = ("set", "digraph", "callgraph", "stack")
WATCHES = ("usual", "all", "sensitive")


class When(NamedTuple):
    """A call is watched only if this argument has one of these bits."""

    argument: int
    bits: int


_EXECUTABLE = When(2, mmap.PROT_EXEC)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_USUAL_WHEN = {"mmap": _EXECUTABLE, "mprotect": _EXECUTABLE, "pkey_mprotect": _EXECUTABLE}
_SENSITIVE_WHEN = _USUAL_WHEN | {"open": When(1, _WRITING), "openat": When(2, _WRITING)}


def watched(call: str, watch: str) -> bool | When:
    """Whether a call has a place in the order that an ordered model checks."""
    if call in (RESTART, SIGNAL_RETURN):
        return False
    if watch == "all":
        return True
    if watch == "sensitive":
        return _SENSITIVE_WHEN.get(call, call in _SENSITIVE)
    return _USUAL_WHEN.get(call, call not in _HARMLESS)


def signature(call: str) -> str:
    return _SIGNATURE_OF.get(call, "i")


@functools.cache
def names(machine: str) -> dict[int, str]:
    """Every call of a processor that libseccomp knows, by number."""
    try:
        import pyseccomp  # slow to import, so a model carries the names that it needs
    except RuntimeError:
        raise MachineError(
            "libseccomp is not installed, and winze takes the names of system calls from it.\n"
            "Install it: libseccomp2 on Debian and Ubuntu, libseccomp on Fedora."
        ) from None
    found = {}
    for number in range(NUMBER_LIMIT):
        try:
            found[number] = pyseccomp.resolve_syscall(
                getattr(pyseccomp.Arch, machine.upper()), number
            ).decode()
        except (ValueError, OSError):
            continue
    return found


def number_of(name: str, machine: str) -> int | None:
    if name.startswith(_NAMELESS):
        return int(name.removeprefix(_NAMELESS))
    return next((number for number, known in names(machine).items() if known == name), None)


def name_of(number: int, machine: str) -> str:
    return names(machine).get(number, f"{_NAMELESS}{number}")
