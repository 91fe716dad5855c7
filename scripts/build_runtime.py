"""Compile the C runtime. Hatch calls this for a wheel; run it by hand after editing the C."""

import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

RUN = Path(__file__).resolve().parent.parent / "src" / "winze" / "run"
LIBRARY = RUN / "libwinze.so"
DECODER_HOST = RUN.parent / "diff" / "decoders" / "winze-decoder"
FLAGS = [
    *["-std=gnu11", "-O2", "-g", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-fPIC"],
    *["-fvisibility=hidden", "-fno-stack-protector", "-fcf-protection=none", "-U_FORTIFY_SOURCE"],
    # Loops must not turn into libc calls, which a sanitizer would intercept.
    *["-ffreestanding", "-fno-strict-aliasing"],
]
# Probes call into the runtime without saving vector registers. These files run only between runs.
USES_VECTORS = {"coverage.c"}


def build() -> None:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    fresh = LIBRARY.with_suffix(f".{os.getpid()}.so")
    with tempfile.TemporaryDirectory() as folder:
        objects = []
        for source in sorted((RUN / "runtime").glob("*.c")):
            registers = [] if source.name in USES_VECTORS else ["-mgeneral-regs-only"]
            objects.append(Path(folder, f"{source.stem}.o"))
            subprocess.run([*compiler, *FLAGS, *registers, "-c", source, "-o", objects[-1]], check=True)
        # Lazy binding would run the loader in the middle of a probe.
        linking = ["-shared", "-Wl,-z,now,-z,initfirst"]
        # With its own unwinder, the runtime adds no library to the target.
        subprocess.run([*compiler, *linking, "-static-libgcc", *objects, "-o", fresh, "-ldl"], check=True)
    fresh.replace(LIBRARY)
    fresh, source = DECODER_HOST.with_suffix(f".{os.getpid()}"), DECODER_HOST.with_name("host.c")
    flags = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-D_GNU_SOURCE"]
    subprocess.run([*compiler, *flags, source, "-o", fresh, "-ldl"], check=True)
    fresh.replace(DECODER_HOST)


class RuntimeHook(BuildHookInterface):
    def initialize(self, version, build_data):
        build()
        build_data["artifacts"] += ["/src/winze/run/libwinze.so", "/src/winze/diff/decoders/winze-decoder"]
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-linux_{platform.machine()}"


if __name__ == "__main__":
    build()
