// A program does the same at the start of every run, until it looks at its input. That prelude is run only
// once, for as long as each of its system calls is one that a fork carries over and no input can change.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "runtime.h"

enum { MAX_PRELUDE_FD = 24 };

static bool starts_with(const char *text, const char *start) {
    while (*start && *start == *text) start++, text++;
    return !*start;
}

// Of the scratch folder, and no other name for standard input.
static bool is_outside(long path) {
    const char *name = (const char *)path;
    if (!name || starts_with(name, settings.scratch)) return false;
    return !starts_with(name, "/dev/std") && !starts_with(name, "/dev/fd") && !starts_with(name, "/proc/");
}

static bool is_own_file(u32 fd) { return fd > 2 && fd <= MAX_PRELUDE_FD; }

bool belongs_to_prelude(const struct system_call *call) {
    const long *a = call->arguments;
    switch (call->number) {
    case SYS_openat:
        if (!failed(SYS(fcntl, MAX_PRELUDE_FD, F_GETFD))) return false;
        if (a[2] & (O_ACCMODE | O_CREAT | O_TRUNC)) return a[1] && same_text((char *)a[1], "/dev/tty");
        // fall through
    case SYS_newfstatat: case SYS_statx: case SYS_faccessat: case SYS_faccessat2: case SYS_readlinkat:
        return ((int)a[0] == AT_FDCWD || is_own_file(a[0])) && is_outside(a[1]);
    case SYS_stat: case SYS_lstat: case SYS_access: case SYS_readlink: case SYS_statfs:
        return is_outside(a[0]);
    case SYS_read: case SYS_pread64: case SYS_lseek: case SYS_fstat: case SYS_getdents64: case SYS_close:
        return is_own_file(a[0]);
    case SYS_ioctl:
        return (u32)a[1] == TCGETS || (u32)a[1] == TIOCGPGRP || (u32)a[1] == TIOCGWINSZ;
    case SYS_fcntl:
        return a[1] == F_GETFD || (is_own_file(a[0]) && (a[1] == F_GETFL || a[1] == F_SETFD));
    case SYS_mmap:
        return a[3] & MAP_ANONYMOUS ? !(a[3] & MAP_SHARED) : is_own_file(a[4]);
    case SYS_prlimit64:
        return !a[2];
    case SYS_futex:
        return a[1] == 129;  // a private wake-up, which ends every pthread_once
    case SYS_brk: case SYS_munmap: case SYS_mremap: case SYS_mprotect: case SYS_rt_sigaction: case SYS_umask:
    case SYS_rt_sigprocmask: case SYS_sigaltstack: case SYS_getrandom: case SYS_getpid: case SYS_getppid:
    case SYS_getuid: case SYS_geteuid: case SYS_getgid: case SYS_getegid: case SYS_getgroups: case SYS_getpgrp:
    case SYS_getcwd: case SYS_uname: case SYS_sysinfo: case SYS_getrlimit: case SYS_sched_getaffinity:
    case SYS_gettimeofday: case SYS_clock_gettime:
        return true;
    }
    return false;
}
