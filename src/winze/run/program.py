"""Find the program that a command names, and refuse early one that cannot take probes."""

import mmap
import os
import platform
import shutil
import struct
from pathlib import Path
from typing import BinaryIO

from winze.errors import MachineError, TargetError

_HEADER = struct.Struct("<4sBB10xHH12xQQ6xHHHHH")
_SEGMENT = struct.Struct("<I4xQ16xQ")  # type, offset, size
_SECTION = struct.Struct("<24xQQ")  # offset, size
_PROGRAM_TYPES = (2, 3)  # ET_EXEC, ET_DYN
_PT_INTERP = 3
_X86_64 = 62
_PROCESSORS = {3: "32-bit x86", 40: "32-bit Arm", _X86_64: "32-bit (x32)", 183: "AArch64", 243: "RISC-V"}
_GO_SECTIONS = {b".go.buildinfo", b".note.go.buildid", b".gopclntab"}
_MAX_TABLE_BYTES = 1 << 20
_FORK_SERVER_MARK = b"__AFL_SHM_ID"


def find_program(name: str) -> Path:
    """The absolute path of the file that a shell would run for this name."""
    if platform.machine() != "x86_64":
        raise MachineError(
            f"This machine is {platform.machine()}, and winze can put probes only into x86-64 code so far.\n"
            "Use an x86-64 machine."
        )
    try:
        path = locate(name)
        with path.open("rb") as file:
            _check(path, file)
    except OSError as error:
        raise TargetError(
            f"Cannot read the program {name}: {error.strerror}.\n"
            "winze reads a program to find its code. Check the path and its permissions."
        ) from None
    except (struct.error, OverflowError, ValueError):
        raise TargetError(
            f"{name} is a damaged ELF file. Check that it was built and copied whole."
        ) from None
    return path


def find_fuzzable(name: str, *, as_fork_server: bool = False) -> tuple[Path, bool]:
    """Also whether to use the program's own AFL fork server, in the place of probes.

    What AFL++'s compilers build runs well without one, and probes are faster and can solve compares.
    """
    try:
        path = locate(name) if as_fork_server else find_program(name)
    except TargetError:
        if contains(path := locate(name), _FORK_SERVER_MARK):
            return path, True
        raise
    return path, as_fork_server or (contains(path, _FORK_SERVER_MARK) and not has_afl_runtime(path))


def has_afl_runtime(path: Path) -> bool:
    return contains(path, b"__AFL_CMPLOG_SHM_ID")


def contains(path: Path, text: bytes) -> bool:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(text) >= 0
    except (OSError, ValueError):  # unreadable, or empty
        return False


def locate(name: str) -> Path:
    if not name:
        raise TargetError("The program's name is empty. If it comes from a shell variable, set that.")
    if "/" not in name:
        if found := shutil.which(name) or shutil.which(name, os.F_OK):
            name = found
        elif os.path.isfile(name):
            raise TargetError(f"{name} is not on the PATH. For the file in this folder, write ./{name}")
        else:
            advice = "Install it, or give its path."
            if " " in name:
                advice = (
                    "Give the program and each argument as separate words, with no quotes around them all."
                )
            raise TargetError(f"The program {name} was not found on the PATH.\n{advice}")
    path = Path(name).absolute()
    if not path.exists():
        raise TargetError(f"The program {name} was not found.\nCheck the path, and that it has been built.")
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "not a regular file"
        raise TargetError(f"{name} is {kind}. Give the path of the program itself.")
    if not os.access(path, os.X_OK):
        raise TargetError(f"{name} is not executable.\nIf it is the program, run: chmod +x {name}")
    return path


def _check(path: Path, file: BinaryIO) -> None:
    start = file.read(4096)
    if start.startswith(b"#!"):
        raise TargetError(_explain_script(path, start))
    if not start.startswith(b"\x7fELF"):
        raise TargetError(
            f"{path} is not an ELF file, so it is not a native Linux program.\n"
            "See what it is with `file`. If it is a script, fuzz the program that it starts."
        )
    _, width, order, kind, processor, *tables = _HEADER.unpack_from(start)
    segments_at, sections_at, segment_size, segments, section_size, sections, names_index = tables
    if (width, order, processor) != (2, 1, _X86_64):
        raise TargetError(
            f"{path} is built for {_PROCESSORS.get(processor, 'another processor')}, "
            "and winze can put probes only into x86-64 code so far.\nBuild it for x86-64."
        )
    if kind not in _PROGRAM_TYPES:
        raise TargetError(f"{path} is an object or core file, not a program. Give the linked program.")
    if names_index < sections:
        entry = _read(file, sections_at + names_index * section_size, _SECTION.size)
        # A program runs without its section table, so a cut-off one is no fault.
        names = _read(file, *_SECTION.unpack(entry)) if len(entry) == _SECTION.size else b""
        if _GO_SECTIONS.intersection(names.split(b"\0")):
            raise TargetError(
                f"{path} is a Go program, whose runtime cannot work with its code moved to make room for "
                "probes.\nUse Go's own fuzzer: go test -fuzz"
            )
    table = _read(file, segments_at, segments * segment_size)
    entries = (_SEGMENT.unpack_from(table, index * segment_size) for index in range(segments))
    loaders = [_read(file, offset, size) for type_, offset, size in entries if type_ == _PT_INTERP]
    if not loaders:
        raise TargetError(
            f"{path} is statically linked, or is a library, so winze cannot load its runtime into it.\n"
            "Link the program without -static (its own libraries may stay static). "
            "For a library, fuzz a program or harness that uses it."
        )
    if b"ld-musl" in loaders[0]:
        raise TargetError(
            f"{path} is linked with musl, and winze's runtime needs glibc. Build it with glibc."
        )


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    return os.pread(file.fileno(), min(size, _MAX_TABLE_BYTES), offset)


def _explain_script(path: Path, start: bytes) -> str:
    if b"libtool" in start:
        return (
            f"{path} is a script, a libtool wrapper. The real program is in {path.parent / '.libs'}.\n"
            "Fuzz that with LD_LIBRARY_PATH set to its libraries, or configure with --disable-shared."
        )
    interpreter = os.fsdecode(start[2:].partition(b"\n")[0].strip()[:100])
    return (
        f"{path} is a script (#!{interpreter}), and winze fuzzes native code.\n"
        "If it wraps a real binary, fuzz that. To fuzz the interpreter, name it as the program."
    )
