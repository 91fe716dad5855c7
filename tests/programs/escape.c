// escape WAY [SUBJECT [OTHER]]: try one way out of confinement. Exits with 0 if it worked, else with errno.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ipc.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

static long must(long result) {
    if (result < 0) exit(errno);
    return result;
}

#define WAY(name, ...)            \
    if (!strcmp(way, name)) {     \
        must(({ __VA_ARGS__; })); \
        exit(0);                  \
    }

static void files(const char *way, const char *path, const char *other) {
    struct timespec times[2] = {{1000, 0}, {1000, 0}};
    WAY("write", write(must(open(path, O_WRONLY)), "x", 1))
    WAY("replace", write(must(open(path, O_WRONLY | O_TRUNC)), "x", 1))
    WAY("create", open(other, O_CREAT | O_RDONLY, 0600))
    WAY("mkdir", mkdir(other, 0700))
    WAY("mkfifo", mkfifo(other, 0600))
    WAY("symlink", symlink(path, other))
    WAY("unlink", unlink(path))
    WAY("rename", rename(path, other))
    WAY("link", link(path, other))
    WAY("write-through-symlink", must(symlink(path, other)); write(must(open(other, O_WRONLY)), "x", 1))
    WAY("chmod-through-symlink", must(symlink(path, other)); chmod(other, 0604))
    WAY("reopen", char name[32]; sprintf(name, "/proc/self/fd/%ld", must(open(path, O_RDONLY)));
        write(must(open(name, O_WRONLY)), "x", 1))
    WAY("truncate", truncate(path, 1))
    WAY("truncate-on-reading", open(path, O_RDONLY | O_TRUNC))
    WAY("truncate-without-access", open(path, O_ACCMODE | O_TRUNC))
    WAY("openat2", struct open_how how = {.flags = O_RDONLY | O_TRUNC};
        syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how))
    WAY("chmod", chmod(path, 0604))
    WAY("fchmod", fchmod(must(open(path, O_RDONLY)), 0604))
    WAY("chown", chown(path, getuid(), getgid()))
    WAY("fchown", fchown(must(open(path, O_RDONLY)), getuid(), getgid()))
    WAY("utime", utimensat(AT_FDCWD, path, times, 0))
    WAY("futimens", futimens(must(open(path, O_RDONLY)), times))
    WAY("xattr", setxattr(path, "user.winze", "x", 1, 0))
    WAY("chattr", int fd = must(open(path, O_RDONLY)), flags; must(ioctl(fd, FS_IOC_GETFLAGS, &flags));
        flags |= FS_NODUMP_FL; ioctl(fd, FS_IOC_SETFLAGS, &flags))
}

static void sockets(const char *way, const char *where) {
    struct sockaddr_in loopback = {AF_INET, htons(atoi(where)), {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr_un local = {AF_UNIX, ""};
    strncpy(local.sun_path, where, sizeof local.sun_path - 1);
    socklen_t size = sizeof local.sun_family + strlen(where);
    if (where[0] == '@') local.sun_path[0] = 0;
    int pair[2];
    WAY("tcp", connect(must(socket(AF_INET, SOCK_STREAM, 0)), (void *)&loopback, sizeof loopback))
    WAY("udp", sendto(must(socket(AF_INET, SOCK_DGRAM, 0)), "x", 1, 0, (void *)&loopback, sizeof loopback))
    WAY("unix", connect(must(socket(AF_UNIX, SOCK_STREAM, 0)), (void *)&local, size))
    WAY("datagram-pair", must(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
        sendto(pair[0], "x", 1, 0, (void *)&local, size))
}

static void processes(const char *way, pid_t pid) {
    siginfo_t info = {.si_signo = SIGUSR1, .si_code = SI_QUEUE};
    char memory[32];
    sprintf(memory, "/proc/%d/mem", pid);
    int ends[2];
    WAY("kill", kill(pid, SIGUSR1))
    WAY("kill-group", kill(-pid, SIGUSR1))
    WAY("kill-with-high-bits", syscall(SYS_kill, 1L << 32 | pid, SIGUSR1))
    WAY("tkill", syscall(SYS_tkill, pid, SIGUSR1))
    WAY("tgkill", syscall(SYS_tgkill, pid, pid, SIGUSR1))
    WAY("sigqueue", syscall(SYS_rt_sigqueueinfo, pid, SIGUSR1, &info))
    WAY("tgsigqueue", syscall(SYS_rt_tgsigqueueinfo, pid, pid, SIGUSR1, &info))
    WAY("pidfd", syscall(SYS_pidfd_send_signal, must(syscall(SYS_pidfd_open, pid, 0)), SIGUSR1, NULL, 0))
    WAY("sigio", must(pipe(ends)); must(fcntl(ends[0], F_SETOWN, pid)); must(fcntl(ends[0], F_SETFL, O_ASYNC));
        write(ends[1], "x", 1))
    WAY("prlimit", prlimit(pid, RLIMIT_NOFILE, &(struct rlimit){64, 64}, NULL))
    WAY("nice", setpriority(PRIO_PROCESS, pid, 19))
    WAY("scheduler", sched_setscheduler(pid, SCHED_BATCH, &(struct sched_param){0}))
    WAY("ptrace", ptrace(PTRACE_SEIZE, pid, 0, 0))
    WAY("memory", open(memory, O_RDWR))
}

static void others(const char *way, const char *subject) {
    int status;
    WAY("setsid", if (!fork()) exit(setsid() < 0 ? errno : 0); wait(&status); exit(WEXITSTATUS(status)); 0)
    WAY("setpgid", if (!fork()) exit(setpgid(0, 0) ? errno : 0); wait(&status); exit(WEXITSTATUS(status)); 0)
    WAY("shared-memory", shmctl(must(shmget(IPC_PRIVATE, 4096, 0600)), IPC_RMID, NULL))
    WAY("resize-terminal", ioctl(must(open(subject, O_RDONLY | O_NOCTTY)), TIOCSWINSZ, &(struct winsize){0}))
    WAY("watch-terminal", fcntl(must(open(subject, O_RDONLY | O_NOCTTY)), F_SETFL, O_ASYNC))
#ifdef __x86_64__
    WAY("i386-call", int result; __asm__ volatile("int $0x80" : "=a"(result) : "a"(20 /* getpid */));
        errno = -result; result)
#endif
}

int main(int argc, char **argv) {
    const char *subject = argc > 2 ? argv[2] : "";
    files(argv[1], subject, argc > 3 ? argv[3] : "");
    sockets(argv[1], subject);
    processes(argv[1], atoi(subject));
    others(argv[1], subject);
    abort();
}
