"""Run a command as in a default container: as nobody, with no namespaces, ASLR on and a small /dev/shm.

Start it as root under `unshare --mount`, so that its mounts are its own.
"""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pyseccomp

import winze

NOBODY = 65534


def mount(*words, keep=()):
    subprocess.run(["mount", "--no-canonicalize", *map(str, words)], check=True, pass_fds=keep)


def open_up(folders):
    """Python and the checkout may lie in root's home. Cover what hides them, and put them back."""
    handles = {folder: os.open(folder, os.O_PATH) for folder in sorted(folders)}
    for folder, handle in handles.items():
        closed = [parent for parent in folder.parents if parent.exists() and not parent.stat().st_mode & 1]
        if closed:
            mount("-t", "tmpfs", "-o", "mode=755", "cover", closed[-1])
        if not folder.exists():
            folder.mkdir(parents=True)
            mount("--rbind", f"/proc/self/fd/{handle}", folder, keep=[handle])


if __name__ == "__main__":
    home = Path.cwd()
    os.umask(0o022)
    open_up({Path(sys.base_prefix), Path(sys.prefix), Path(winze.__file__).parents[1], home})
    mount("-t", "tmpfs", "-o", "size=64m,noexec,mode=1777", "shm", "/dev/shm")
    os.chown(home, NOBODY, NOBODY)
    os.chdir(home)
    refusals = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for call in ("personality", "unshare", "setns"):
        refusals.add_rule(pyseccomp.ERRNO(errno.EPERM), call)
    refusals.load()
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.execve(sys.argv[1], sys.argv[1:], {"HOME": str(home), "PATH": "/usr/bin:/bin"})
