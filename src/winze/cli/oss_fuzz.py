"""What OSS-Fuzz's builds put beside a harness, and the libFuzzer flags that say how to run it."""

import argparse
import configparser
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from winze.errors import UsageError
from winze.fuzz.seeds import ZIPPED_SEEDS
from winze.run.program import contains
from winze.run.target import MAX_INPUT_BYTES

_SANITIZERS = ("asan", "msan", "ubsan")
_HONOURED = {"max_len", "timeout", "rss_limit_mb", "detect_leaks", "dict"}
_MET = {"close_fd_mask", "use_value_profile", "len_control", "use_cmp", "reload"}  # winze does so anyway


class Companions(NamedTuple):
    seeds: Path | None
    flags: dict[str, str]


def companions(program: Path) -> Companions:
    """This also passes the options file's settings on to the sanitizers."""
    seeds, dictionary, options = (
        Path(f"{program}{ending}") for ending in (ZIPPED_SEEDS, ".dict", ".options")
    )
    if not any(map(os.path.isfile, (seeds, dictionary, options))) or not contains(
        program, b"LLVMFuzzerTestOne"
    ):
        return Companions(None, {})
    sections = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        sections.read(options, "utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise UsageError(f"Cannot read {options}: {error}\nIt should be an INI file.") from None
    settings = {name.lower(): dict(section) for name, section in sections.items()}
    for name in _SANITIZERS:
        for key, value in settings.get(name, {}).items():
            _add_option(name, f"{key}={value}")
    flags = ({"dict": dictionary.name} if dictionary.is_file() else {}) | settings.get("libfuzzer", {})
    if "dict" in flags:
        flags["dict"] = str(program.parent / flags["dict"])
    if flags.get("detect_leaks") == "0":
        _add_option("asan", "detect_leaks=0")
    return Companions(seeds if seeds.is_file() else None, flags)


def apply_flags(flags: Mapping[str, str], args: argparse.Namespace) -> list[str]:
    """Fill in the options that were not given, and return a notice of the flags that have no effect."""
    if (length := number(flags, "max_len", 0)) > 0:
        args.max_bytes = args.max_bytes or min(length, MAX_INPUT_BYTES)
    if (seconds := number(flags, "timeout", 0)) > 0:
        args.timeout_ms = args.timeout_ms or 1000 * seconds
    if args.memory_mb is None and "rss_limit_mb" in flags:
        args.memory_mb = max(number(flags, "rss_limit_mb", 0), 0)
    if not number(flags, "detect_leaks", 1):
        _add_option("asan", "detect_leaks=0")
    if "dict" in flags:
        args.dictionaries = [*args.dictionaries, flags["dict"]]
    idle = [f"-{name}" for name in flags if name not in _HONOURED | _MET]
    return [f"No effect in winze: {', '.join(idle)}."] if idle else []


def number(flags: Mapping[str, str], name: str, default: int) -> int:
    try:
        return int(flags.get(name, default))
    except ValueError:
        raise UsageError(f"-{name}={flags[name]} is not a whole number.\nCorrect it.") from None


def _add_option(sanitizer: str, option: str) -> None:
    name = f"{sanitizer.upper()}_OPTIONS"
    os.environ[name] = ":".join(filter(None, [os.environ.get(name), option]))
