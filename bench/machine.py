"""The hardware and the versions behind the figures."""

import os
import platform
import re
import subprocess
from pathlib import Path

from bench import builds
from bench.campaign import CORES
from bench.markdown import table
from bench.sources import PACKAGES, source_version
from winze import __version__

INSTALLED = {"AFL++": "afl++", "clang and libFuzzer": "clang", "stock djpeg": "libjpeg-turbo-progs"}


def describe() -> str:
    processor = re.search(r"Model name:\s*(.*)", output_of("lscpu"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    commit = output_of("git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty")
    rows = [
        (
            "processor",
            f"{processor[1] if processor else 'unknown'}, {platform.machine()}, {len(CORES)} cores",
        ),
        ("memory", f"{memory / 2**30:.0f} GiB"),
        ("system", f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}"),
        ("winze", f"{__version__}, commit {commit}, Python {platform.python_version()}"),
        *((title, output_of("dpkg-query", "-Wf", "${Version}", name)) for title, name in INSTALLED.items()),
        *((f"{package} source", source_version(package)) for package in PACKAGES),
        ("builds", f"static libraries, `{' '.join(builds.COMMON_FLAGS)}`; AFL++ by `{builds.AFL.compiler}`"),
    ]
    return table(["what", "measured with"], rows)


def output_of(*command: str) -> str:
    try:
        return subprocess.check_output(
            command, text=True, stderr=subprocess.DEVNULL, env={**os.environ, "LC_ALL": "C"}
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
