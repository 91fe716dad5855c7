"""The environment in which a target runs: the user's own, with the runtime and strict sanitizers."""

import os
import shlex
from pathlib import Path

from winze.run.protocol import CONSTANTS

RUNTIME = Path(__file__).with_name("libwinze.so")

# One runtime may read several of these, so all get the same text and none undoes the user's choice.
_SANITIZERS = ("ASAN", "HWASAN", "LSAN", "MSAN", "TSAN", "UBSAN")
_DEFAULTS = "allocator_may_return_null=1:symbolize=0:handle_abort=0:print_stacktrace=1"
# Without these a finding ends in an ordinary exit status, or in none.
_REQUIRED = "abort_on_error=1:halt_on_error=1:verify_asan_link_order=0"
# The search only has to notice a fault: a fresh process then describes it. A small quarantine soon
# hands out memory again, which saves the page faults of touching 256 MB in every new process.
_WHILE_SEARCHING = "malloc_context_size=0:quarantine_size_mb=8:allocator_release_to_os_interval_ms=-1"


def preloading(environment: dict[str, str]) -> dict[str, str]:
    """The runtime is named by descriptor, since the loader splits paths at spaces and colons."""
    libraries = f"/proc/self/fd/{CONSTANTS['LIBRARY_FD']}:{environment.get('LD_PRELOAD', '')}"
    return environment | {"LD_PRELOAD": libraries}


def users_environment() -> dict[str, str]:
    """With what AFL++'s variables ask for the target alone."""
    environment = dict(os.environ)
    if libraries := environment.get("AFL_PRELOAD"):
        environment["LD_PRELOAD"] = libraries
    settings = (each.partition("=") for each in shlex.split(environment.get("AFL_TARGET_ENV", "")))
    return environment | {name: value for name, _, value in settings if name}


def fuzzing_environment(scratch: Path, check_leaks: bool) -> dict[str, str]:
    return preloading(strict_environment(scratch, check_leaks))


def strict_environment(scratch: Path, check_leaks: bool) -> dict[str, str]:
    # Symbols that were bound lazily would be bound again in every run.
    environment = users_environment() | {"TMPDIR": str(scratch), "LD_BIND_NOW": "1"}
    names = [f"{sanitizer}_OPTIONS" for sanitizer in _SANITIZERS]
    options = [_DEFAULTS, *filter(None, map(environment.get, names)), _REQUIRED]
    if not check_leaks:
        options = [_WHILE_SEARCHING, *options, "detect_leaks=0"]
    return environment | dict.fromkeys(names, ":".join(options))


def in_place_environment(runtime: str, watcher: str) -> dict[bytes, bytes]:
    """The user's own, as it was before Python changed any of it. The runtime removes what follows it."""
    settings = (each.partition(b"=") for each in Path("/proc/self/environ").read_bytes().split(b"\0"))
    environment = {name: value for name, equals, value in settings if name and equals}
    environment[b"WINZE_WATCHER"] = watcher.encode()
    for name, ours in [(b"LD_PRELOAD", runtime.encode()), (b"ASAN_OPTIONS", b"verify_asan_link_order=0")]:
        environment[name] = b"%s:%s" % (ours, environment.get(name, b""))
    return environment
