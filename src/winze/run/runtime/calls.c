// Every system call of the target comes here first, to be charged for, served, or noted for undoing.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>

#include "runtime.h"

enum { CALL_WORK = 40, KERNEL_WORK = 500, TASK_WORK = 100000, BYTES_PER_WORK = 16, CLOCK_READS_PER_SECOND = 4096 };

enum watch watch;
u32 clock_reads;
static u64 changed_signals, old_actions[64][4], old_mask;
static bool changed_mask, changed_timer;
static long old_umask = -1;

void charge(u64 work) {
    if (watch == PRELUDE) return;
    if ((shared->batch.system_work + work) / WORK_PER_FUEL > (u64)shared->batch.fuel) cut();
    shared->batch.system_work += work;
}

// Programs seed their hash tables from the clock, which would make equal inputs take different paths.
EXPORT time_t time(time_t *out) {
    struct timespec now = {settings.time + clock_reads++ / CLOCK_READS_PER_SECOND, 0};
    if (!settings.probed) clock_gettime(CLOCK_REALTIME, &now);
    if (out) *out = now.tv_sec;
    return now.tv_sec;
}

void undo_signal_changes(void) {
    if (changed_timer) SYS(setitimer, ITIMER_REAL, &(struct itimerval){0});
    for (; changed_signals; changed_signals &= changed_signals - 1) {
        int bit = __builtin_ctzl(changed_signals);
        SYS(rt_sigaction, bit + 1, old_actions[bit], 0, 8);
    }
    if (changed_mask) SYS(rt_sigprocmask, SIG_SETMASK, &old_mask, 0, 8);
    if (old_umask >= 0) SYS(umask, old_umask);
    changed_mask = changed_timer = false;
    old_umask = -1;
}

static void keep_mask(void) {
    if (!changed_mask) SYS(rt_sigprocmask, SIG_BLOCK, 0, &old_mask, 8);
    changed_mask = true;
}

static void keep_action(u32 signal) {
    if (signal - 1 >= 64 || changed_signals >> (signal - 1) & 1) return;
    keep_mask();  // the run may end inside the handler
    SYS(rt_sigaction, signal, 0, old_actions[signal - 1], 8);
    changed_signals |= 1ul << (signal - 1);
}

// The run goes on as an ordinary process, which ends with it.
static int spoil(struct system_call *call) {
    if (!harness) make_files_real();
    shared->batch.spoils++;
    shared->batch.spoiled_by = call->number;
    watch = WATCHING;
    return NATIVE;
}

static int track(struct system_call *call) {
    long *a = call->arguments;
    switch (call->number) {
    case SYS_exit_group:
        end_run(EXITED, a[0] & 255);
    case SYS_mmap:
        if (!(a[3] & MAP_ANONYMOUS) && !harness) make_files_real();
        // fall through
    case SYS_brk: case SYS_munmap: case SYS_mremap: case SYS_mprotect: case SYS_madvise: case SYS_msync:
        return track_memory_call(call) ? SERVED : spoil(call);
    case SYS_rt_sigaction:
        if (a[1]) keep_action(a[0]);
        return NATIVE;
    case SYS_rt_sigprocmask:
        keep_mask();
        return NATIVE;
    case SYS_setitimer:
        if (a[0] != ITIMER_REAL) return spoil(call);
        // fall through
    case SYS_alarm:
        changed_timer = true;
        return NATIVE;
    case SYS_umask:
        call->number = SYS(umask, a[0]);
        if (old_umask < 0) old_umask = call->number;
        return SERVED;
    case SYS_prlimit64:
        return a[2] ? spoil(call) : NATIVE;
    case SYS_close: case SYS_dup2: case SYS_dup3:
        if ((u32)a[call->number != SYS_close] - SAVED_FD <= LIBRARY_FD - SAVED_FD) return call->number = -EBADF, SERVED;
        // fall through
    case SYS_read: case SYS_readv: case SYS_pread64: case SYS_write: case SYS_writev: case SYS_pwrite64:
    case SYS_open: case SYS_openat: case SYS_creat: case SYS_lseek: case SYS_ioctl: case SYS_fcntl: case SYS_dup:
    case SYS_stat: case SYS_lstat: case SYS_fstat: case SYS_newfstatat: case SYS_statx: case SYS_statfs:
    case SYS_fstatfs: case SYS_access: case SYS_faccessat: case SYS_faccessat2: case SYS_readlink:
    case SYS_readlinkat: case SYS_getdents64: case SYS_fadvise64: case SYS_ftruncate: case SYS_fallocate:
    case SYS_fsync: case SYS_fdatasync: case SYS_flock: case SYS_poll: case SYS_ppoll: case SYS_select:
    case SYS_pselect6: case SYS_pipe: case SYS_pipe2: case SYS_sendfile: case SYS_splice: case SYS_copy_file_range:
    case SYS_unlink: case SYS_unlinkat: case SYS_rename: case SYS_renameat: case SYS_renameat2: case SYS_mkdir:
    case SYS_mkdirat: case SYS_rmdir: case SYS_link: case SYS_linkat: case SYS_symlink: case SYS_symlinkat:
    case SYS_chmod: case SYS_fchmod: case SYS_fchmodat: case SYS_fchown: case SYS_fchownat: case SYS_utimensat:
    case SYS_getxattr: case SYS_lgetxattr: case SYS_fgetxattr: case SYS_memfd_create: case SYS_socket:
        return serve_file_call(call) ? SERVED : NATIVE;
    case SYS_getpid: case SYS_getppid: case SYS_gettid: case SYS_getuid: case SYS_geteuid: case SYS_getgid:
    case SYS_getegid: case SYS_getgroups: case SYS_getpgrp: case SYS_getcwd: case SYS_uname: case SYS_sysinfo:
    case SYS_getrusage: case SYS_getrlimit: case SYS_times: case SYS_time: case SYS_gettimeofday:
    case SYS_clock_gettime: case SYS_clock_getres: case SYS_nanosleep: case SYS_clock_nanosleep: case SYS_pause:
    case SYS_futex: case SYS_sched_yield: case SYS_sched_getaffinity: case SYS_kill: case SYS_tgkill:
        return NATIVE;
    default:
        return spoil(call);
    }
}

// Health checks name the first path that confinement refused.
static int watch_write(struct system_call *call, long path) {
    long *a = call->arguments;
    call->number = raw_call(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (call->number == -EACCES && !shared->batch.denied[0])
        copy(shared->batch.denied, (char *)path, text_length((char *)path, PATH_BYTES - 1) + 1);
    return SERVED;
}

static int observe(struct system_call *call) {
    long *a = call->arguments;
    switch (call->number) {
    case SYS_openat:
        if (a[1] && same_text((char *)a[1], settings.input)) shared->batch.input_used = 1;
        return a[2] & (O_ACCMODE | O_CREAT) ? watch_write(call, a[1]) : NATIVE;
    case SYS_creat: case SYS_mkdir:
        return watch_write(call, a[0]);
    case SYS_read: case SYS_readv: case SYS_pread64: case SYS_dup: case SYS_dup2: case SYS_splice:
        shared->batch.input_used |= !a[0] && settings.reads_stdin;
    }
    return NATIVE;
}

static u64 nanoseconds(const struct timespec *span) {
    return span ? MIN((u64)span->tv_sec, 1u << 30) * 1000000000 + span->tv_nsec : 0;
}

int system_call(struct system_call *call) {
    long *a = call->arguments;
    if (watch == IDLE) return NATIVE;
    if (watch == PRELUDE && !belongs_to_prelude(call)) end_prelude();
    if (watch == PRELUDE && call->number != SYS_getrandom) return NATIVE;
    charge(CALL_WORK);
    switch (call->number) {
    case SYS_write:
        if ((u32)a[0] - 1 < 2) overhear((u8 *)a[1], a[2]);
        if (a[0] == 1) hash_output((u8 *)a[1], a[2]);
        break;
    case SYS_writev:
        for (struct iovec *parts = (void *)a[1], *part = parts; a[0] == 1 && part < parts + a[2]; part++)
            hash_output(part->iov_base, part->iov_len);
        break;
    case SYS_getrandom:
        for (long i = 0; i < a[1]; i++) ((u8 *)a[0])[i] = ++clock_reads * 0x9e3779b97f4a7c15 >> 56;
        return call->number = a[1], SERVED;
    case SYS_mmap:
        if (a[2] & PROT_WRITE && !(a[3] & (MAP_NORESERVE | MAP_STACK))) charge((u64)a[1] / BYTES_PER_WORK);
        break;
    case SYS_clock_nanosleep:
        if (!a[1]) charge(nanoseconds((void *)a[2]));
        break;
    case SYS_clone: case SYS_fork: case SYS_vfork: case SYS_execve:
        shared->batch.input_used = 1;  // perhaps by a program that has no hooks
        charge(TASK_WORK);
    }
    if (watch == TRACKING && track(call) == SERVED) return SERVED;
    charge(KERNEL_WORK);
    return observe(call);
}
