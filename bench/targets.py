"""What is fuzzed, and how each toolchain gets its program."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import builds

STOCK_DJPEG = Path("/usr/bin/djpeg")


@dataclass(frozen=True)
class Target:
    name: str
    program: Callable[[builds.Toolchain], Path]
    is_harness: bool = False
    arguments: tuple[str, ...] = ()


def stock(name: str, *arguments: str) -> Target:
    """One of Debian's own programs, which only winze can fuzz."""
    return Target(name, lambda _: Path("/usr/bin", name), arguments=arguments)


DJPEG = Target(
    "djpeg", lambda toolchain: STOCK_DJPEG if toolchain is builds.WINZE else builds.djpeg(toolchain)
)
HARNESSES = [Target(name, partial(builds.harness, name=name), is_harness=True) for name in builds.LIBRARIES]
PASSWORDS = [
    Target("strcmp", partial(builds.password, hand_written=False)),
    Target("loop", partial(builds.password, hand_written=True)),
]
