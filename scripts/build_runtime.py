"""Compile the C runtime. Hatch calls this for a wheel; run it by hand after editing the C."""

import os
import platform
import shlex
import subprocess
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

RUN = Path(__file__).resolve().parent.parent / "src" / "winze" / "run"
LIBRARY = RUN / "libwinze.so"
FLAGS = [
    *["-std=gnu11", "-O2", "-g", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-shared", "-fPIC"],
    *["-fvisibility=hidden", "-fno-stack-protector", "-fcf-protection=none", "-U_FORTIFY_SOURCE"],
    # Loops must not turn into libc calls, which a sanitizer would intercept.
    *["-ffreestanding", "-fno-strict-aliasing"],
    # Lazy binding would run the loader in the middle of a probe.
    "-Wl,-z,now",
]


def build() -> None:
    sources = sorted(str(path) for path in (RUN / "runtime").glob("*.c"))
    fresh = LIBRARY.with_suffix(f".{os.getpid()}.so")
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, *FLAGS, *sources, "-o", fresh, "-ldl"], check=True)
    fresh.replace(LIBRARY)


class RuntimeHook(BuildHookInterface):
    def initialize(self, version, build_data):
        build()
        build_data["artifacts"].append("/src/winze/run/libwinze.so")
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-linux_{platform.machine()}"


if __name__ == "__main__":
    build()
