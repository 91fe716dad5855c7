"""Which files the guard can model and run."""

import os
import stat
from pathlib import Path

from winze.errors import TargetError

_NATIVE = b"\x7fELF\x02\x01", (62).to_bytes(2, "little")
_CAPABILITIES = "security.capability"


def check_native(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(256)
    except OSError as error:
        raise TargetError(
            f"Cannot read {path}: {error.strerror}.\nA model is made from the file's code."
        ) from None
    if start.startswith(b"#!"):
        interpreter = os.fsdecode(start[2:].partition(b"\n")[0].strip())
        raise TargetError(
            f"{path} is a script (#!{interpreter}).\nA model is of native code: name the interpreter."
        )
    if not start.startswith(_NATIVE[0][:4]):
        raise TargetError(
            f"{path} is not an ELF file, so it is not a native Linux program.\nSee what it is with `file`."
        )
    if (start[:6], start[18:20]) != _NATIVE:
        raise TargetError(f"{path} is not x86-64 code, which is all that the guard can model so far.")


def is_native(path: Path) -> bool:
    try:
        check_native(path)
    except TargetError:
        return False
    return True


def gains_privileges(path: Path, even_own: bool) -> bool:
    """With `even_own`, also a program that is setuid to the user who would run it."""
    status = path.stat()
    user = status.st_mode & stat.S_ISUID and (even_own or status.st_uid != os.geteuid())
    is_setgid = status.st_mode & stat.S_ISGID and status.st_mode & stat.S_IXGRP
    group = is_setgid and (even_own or (status.st_gid != os.getegid() and os.geteuid() != 0))
    try:
        capable = _CAPABILITIES in os.listxattr(path) and (even_own or os.geteuid() != 0)
    except OSError:  # the file system has no attributes
        capable = False
    return bool(user or group or capable)


def refusal_of_privileges(path: Path) -> TargetError:
    return TargetError(
        f"{path} is setuid, setgid or has file capabilities. The kernel gives no privileges to a program "
        "that is traced or filtered, so it would silently run without them.\n"
        "Guard a copy without them as the user that it needs, or use winze guard export."
    )


def interpreters(path: Path) -> list[str]:
    """The native programs that run when this file does: itself, or those of its #! line."""
    if not os.access(path, os.R_OK):
        return [str(path)]
    with path.open("rb") as file:
        line = os.fsdecode(file.readline(256))
    words = line[2:].split() if line.startswith("#!") else []
    if words and Path(words[0]).name == "env":
        return [words[0], *[word for word in words[1:] if not word.startswith("-") and "=" not in word][:1]]
    return words[:1] or [str(path)]
