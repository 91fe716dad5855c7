// Run a program under a BPF filter, as bubblewrap's --seccomp does: launcher FILTER PROGRAM [ARG]...
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static struct sock_filter code[BPF_MAXINSNS];
    if (argc < 3) return 125;
    struct sock_fprog filter = {fread(code, sizeof *code, BPF_MAXINSNS, fopen(argv[1], "r")), code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 126;
    execv(argv[2], argv + 2);
    return 127;
}
