"""Read a filter that someone has committed, to learn which calls it lets through."""

import json
import operator
import subprocess
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from winze.binary.x86_64.system import AUDIT_ARCH
from winze.errors import UsageError
from winze.guard import bpf, calls, units

_PASSING = ("SCMP_ACT_ALLOW", "SCMP_ACT_LOG")
_TESTS: dict[int, Callable[[int, int], object]] = {
    bpf.IF_EQUAL: operator.eq,
    bpf.IF_ABOVE: operator.gt,
    bpf.IF_AT_LEAST: operator.ge,
    bpf.IF_ANY_BIT: operator.and_,
}
_ACTION = 0xFFFF0000


def allowed_by(path: Path, machine: str, asked: Collection[str]) -> set[str]:
    """Those of the calls that the filter allows, with some arguments at least."""
    content = units.read_small(path)
    try:
        if content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
            return _by_profile(json.loads(content), set(asked))
        if b"\0" in content:
            code = list(bpf.INSTRUCTION.iter_unpack(content + bytes(-len(content) % 8)))
            return {call for call in asked if _may_pass(code, calls.number_of(call, machine) or 0)}
        if any(name in ("SystemCallFilter", "SystemCallLog") for name, _ in units.settings(content)):
            return _by_unit(units.settings(content), set(asked))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        pass
    raise UsageError(
        f"{path} is not a filter: not an OCI seccomp profile, a unit with SystemCallFilter, or BPF.\n"
        "Make one with winze guard export."
    )


def _by_profile(document: dict[str, Any], asked: set[str]) -> set[str]:
    """A profile by itself, or in a container's config.json."""
    profile = document["linux"]["seccomp"] if "linux" in document else document
    allowed, denied = set[str](), set[str]()
    for rule in profile.get("syscalls") or ():
        names = rule["names"] if "names" in rule else [rule["name"]]
        if rule["action"] in _PASSING:
            # Docker's rules can depend on a capability, which a container need not have.
            allowed.update(() if (rule.get("includes") or {}).get("caps") else names)
        elif not rule.get("args"):
            denied.update(names)
    return asked - denied if profile["defaultAction"] in _PASSING else asked & allowed


def _by_unit(settings: list[tuple[str, str]], asked: set[str]) -> set[str]:
    """The first list decides whether the rest is allowed, and later ones add to it or take from it."""
    allowed: set[str] | None = None
    for value in (value for name, value in settings if name == "SystemCallFilter"):
        denies = value.startswith("~")
        named = {
            call for word in value.removeprefix("~").split() for call in _expanded(word.partition(":")[0])
        }
        if allowed is None:
            allowed = set(asked) if denies else _expanded("@default", required=False)
        allowed = (allowed - named if denies else allowed | named) if value else None
    return asked if allowed is None else asked & allowed


def _expanded(word: str, required: bool = True) -> set[str]:
    if not word.startswith("@"):
        return {word}
    try:
        command = ["systemd-analyze", "--no-pager", "syscall-filter", word]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        if not required:
            return set()
        raise UsageError(
            f"systemd-analyze is missing, or does not know the group {word}.\nList its calls instead."
        ) from None
    members = (line.strip() for line in listing.splitlines()[1:])
    return {call for member in members if member and member[0] != "#" for call in _expanded(member)}


def _may_pass(code: bpf.Code, number: int) -> bool:
    """Run the filter, going both ways wherever it asks about anything but the call's number."""
    pending: list[tuple[int, int | None]] = [(0, None)]
    seen = set(pending)
    for at, value in pending:
        operation, if_true, if_false, operand = code[at]
        skips = [0]
        if operation == bpf.GIVE:
            if operand & _ACTION in (bpf.ALLOW, bpf.LOG):
                return True
            continue
        if operation == bpf.LOAD:
            value = {bpf.NUMBER: number, bpf.ARCH: AUDIT_ARCH}.get(operand)
        elif operation == bpf.AND:
            value = value and value & operand
        elif operation == bpf.JUMP:
            skips = [operand]
        else:
            test = _TESTS[operation]
            skips = [if_true, if_false] if value is None else [if_true if test(value, operand) else if_false]
        ways = {(at + 1 + skip, value) for skip in skips} - seen
        seen |= ways
        pending += ways
    return False
