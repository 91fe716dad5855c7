"""What the guard assumes of glibc. With another C library nothing here applies, and models are wider."""

import bisect
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from winze.binary.dataflow import Known
from winze.binary.effects import CHANGE, LOAD, STORE
from winze.binary.instructions import Flow
from winze.binary.linkage import Import
from winze.binary.x86_64.effects import CONVENTION, taken_addresses
from winze.guard.derive.module import Module

START = "__libc_start_main"
EARLY_START = "__libc_early_init"
# The loader looks these up by name, and calls them through pointers.
USED_BY_LOADER = ("malloc", "calloc", "realloc", "free", "pthread_mutex_lock", "pthread_mutex_unlock")
# Each thread repeats a change of identity, taking the call's number from a shared record.
IDENTITY_CALLS = ("setuid", "setgid", "setreuid", "setregid", "setresuid", "setresgid", "setgroups")
_OPENED_BY_NAME = (b"libgcc_s.so.1", b"libidn2.so.0")
_NSS_PATTERN, _NSS_SETTINGS = b"libnss_%s.so", Path("/etc/nsswitch.conf")
_BUILT_IN_SERVICES = ("files", "dns")
_OBJECT_ALIGNMENT = 32
_THREAD_FUNCTIONS = ("pthread_", "__pthread_", "thrd_", "mtx_", "cnd_")
_MUTEX_FUNCTIONS = ("pthread_mutex_lock", "pthread_mutex_trylock", "pthread_mutex_unlock")


def is_libc(module: Module) -> bool:
    return module.link.soname == "libc.so.6"


def is_loader(module: Module) -> bool:
    return module.link.soname.startswith("ld-linux")


def is_part(module: Module) -> bool:
    return is_libc(module) or module.link.soname == "libm.so.6"


def is_inside(module: Module) -> bool:
    """Whether a module is glibc, or a static program that holds it."""
    static = not module.link.needed and b"GLIBC_TUNABLES" in module.content
    return static or is_libc(module) or module.link.soname == "libpthread.so.0"


def may_use_threads(module: Module) -> bool:
    """Whether it can hand libc a mutex of its own, or end a thread. GCC's unwinder has only a plain mutex."""
    if is_part(module) or is_loader(module) or module.link.soname == "libgcc_s.so.1":
        return False
    imports = (*module.link.slots.values(), *module.pointers.values())
    return any(isinstance(each, Import) and each.name.startswith(_THREAD_FUNCTIONS) for each in imports)


def priority_code(libc: Module) -> list[int]:
    """The functions that change a thread's priority for a mutex. None of libc's own mutexes asks for that."""

    def exported(names: Iterable[str]) -> set[int]:
        return {libc.row_at(each.address) for name in names for each in libc.link.exports.get(name, ())}

    def callees(start: int) -> set[int]:
        return {libc.starts[libc.function_of[row]] for _, row in libc.transfers[libc.function_of[start]]}

    near = exported(_MUTEX_FUNCTIONS)
    for _ in range(2):
        near = near.union(*map(callees, near))
    scheduling = exported(
        name for name in libc.link.exports if name.startswith("sched_") and name != "sched_yield"
    )
    return sorted(start for start in near - exported(libc.link.exports) if callees(start) & scheduling)


def repeats_identity_call(module: Module, known: Known) -> bool:
    """The record holds the number and three arguments, in words of their own."""
    loads = [(LOAD, 8 * index) for index in range(4)]
    found = [next(iter(value))[:2] if value else None for value in known.arguments[:4]]
    return found == loads and is_inside(module)


def opened_libraries(libc: Module, address: int) -> list[str]:
    """The libraries that libc's code opens by itself, if it mentions the string at this address."""
    start = bytes(libc.read(address)[:16])
    if start.startswith(_NSS_PATTERN) and os.access(_NSS_SETTINGS, os.R_OK):
        settings = re.sub(r"#.*|\[.*?\]|^\s*\w+\s*:", "", os.fsdecode(_NSS_SETTINGS.read_bytes()), flags=re.M)
        # From 2.34 on libc holds these services itself, and their libraries are empty.
        own = _BUILT_IN_SERVICES if "_nss_files_getpwnam_r" in libc.link.exports else ()
        return [f"libnss_{name}.so.2" for name in sorted(set(settings.split())) if name not in own]
    return [name.decode() for name in _OPENED_BY_NAME if start.startswith(name + b"\0")]


def kept_by_loader(loader: Module) -> Iterator[int]:
    """Addresses that the loader's code takes for later use, rather than just to pass to a call."""
    for function in range(len(loader.starts)):
        for row, address in loader.mentions[function]:
            if (
                address in loader.entries
                and address != loader.link.entry
                and not _is_only_passed(loader, row)
            ):
                yield address


def _is_only_passed(module: Module, row: int) -> bool:
    register = module.effects_at(row)[-1].register
    while register in CONVENTION.arguments and module.flow[row := row + 1] <= Flow.PADDING:
        for step in module.effects_at(row):
            if step.source == register or (step.register == register and step.kind in (STORE, CHANGE)):
                return False
    return module.flow[row] == Flow.CALL


class Objects:
    """The pointers in libc's data, by the object that holds them.

    A stripped file does not say where its objects end. Here one ends at the next address that anything
    points to, if that has the alignment which compilers give to tables. So neighbours often count as one.
    """

    def __init__(self, libc: Module) -> None:
        named = [export for exports in libc.link.exports.values() for export in exports]
        stored = [target for target in libc.pointers.values() if isinstance(target, int)]
        pointed_at = np.unique(np.array([*stored, *taken_addresses(libc.map).tolist()], np.int64))
        starts = {
            *pointed_at[pointed_at % _OBJECT_ALIGNMENT == 0].tolist(),
            *(each.address for each in named),
        }
        starts.update(section.start for section in libc.link.sections.values())
        for export in named:
            starts.difference_update(range(export.address + 8, export.address + export.size, 8))
        self._starts = sorted({0, *starts})
        self._pointers: dict[int, list[Import | int]] = {}
        for address, target in libc.pointers.items():
            self._pointers.setdefault(bisect.bisect(self._starts, address), []).append(target)

    def take(self, address: int) -> list[Import | int]:
        """The pointers in the object at an address, the first time that it is asked for."""
        return self._pointers.pop(bisect.bisect(self._starts, address), [])
