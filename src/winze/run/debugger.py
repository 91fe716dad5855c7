"""Run one input under gdb. The target starts confined as always, and gdb attaches to it from outside."""

import os
import shutil
import signal
import subprocess
import sys

from winze.errors import MachineError
from winze.run.confine import ConfinedProcess, Scratch
from winze.run.environment import strict_environment
from winze.run.target import Target

# PR_SET_PTRACER lets winze's children attach where Yama would allow only the target's ancestors.
_AWAIT_DEBUGGER = """
import ctypes, os, signal, sys, time
ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0)
os.write(3, b"ready")
os.close(3)
while "TracerPid:\\t0" in open("/proc/self/status").read():
    time.sleep(0.01)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[2:])
"""
_SECONDS_BETWEEN_CHECKS = 0.05


def debug(target: Target, is_harness: bool, data: bytes) -> int:
    if not (gdb := shutil.which("gdb")):
        raise MachineError("gdb is not on the PATH.\nInstall it, or leave out --gdb.")
    with Scratch() as scratch:
        file = target.input_file or scratch.path / f"input{target.extension}"
        file.write_bytes(data)
        arguments = target.arguments(file, scratch.path / "output") + [str(file)] * is_harness
        command = [sys.executable, "-I", "-S", "-c", _AWAIT_DEBUGGER, str(target.program), *arguments]
        environment = strict_environment(scratch.path, check_leaks=True)
        environment["LSAN_OPTIONS"] += ":detect_leaks=0"  # that check is itself a debugger
        ready, theirs = os.pipe()
        with open(file if target.reads_stdin else os.devnull, "rb") as stdin:
            fds = {0: stdin.fileno(), 1: 1, 2: 2, 3: theirs}
            process = ConfinedProcess(sys.executable, command, environment, fds, scratch.path, target.limits)
        os.close(theirs)
        with process:
            while not process.wait_readable(ready, _SECONDS_BETWEEN_CHECKS):
                pass
            signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for gdb
            debugger = subprocess.Popen(
                [gdb, "-q", "-p", str(process.pid), "-ex", "continue", "-ex", "bt 20"]
            )
            ended = os.pidfd_open(debugger.pid)
            while not process.wait_readable(ended, _SECONDS_BETWEEN_CHECKS):
                if process.exceeded():
                    os.kill(process.pid, signal.SIGSTOP)  # gdb then shows where it is
            return int(debugger.wait() != 0)
