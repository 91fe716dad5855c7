"""Where a process has its code, and which module of a model each part is."""

import bisect
import ctypes
import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

from winze.binary.x86_64.system import SYSTEM_CALL
from winze.guard.model import ADDRESS_MASK, Model, digest, module_of, place
from winze.guard.programs import is_native

VDSO = "[vdso]"
_DELETED = " (deleted)"


class Region(NamedTuple):
    start: int
    end: int
    offset: int
    file: tuple[str, str]  # its device and inode
    name: str

    @property
    def is_on_disk(self) -> bool:
        return self.name.startswith("/") and not self.name.endswith(_DELETED) and os.path.isfile(self.name)


def regions(thread: int) -> list[Region]:
    """The executable ones. None can be listed of a process that has made itself private."""
    try:
        lines = os.fsdecode(Path(f"/proc/{thread}/maps").read_bytes()).split("\n")[:-1]
    except OSError:
        return []
    found = []
    for span, access, offset, device, inode, *name in (line.split(maxsplit=5) for line in lines):
        if "x" in access:
            start, end = (int(each, 16) for each in span.split("-"))
            path = "".join(name).replace("\\012", "\n")
            found.append(Region(start, end, int(offset, 16), (device, inode), path))
    return found


class Layout:
    def __init__(self, model: Model, mapped: list[Region], digests: dict[tuple[str, str], str]) -> None:
        """`digests` are those of files met before, which may be gone from the disk by now."""
        self.regions, self.digests = mapped, dict(digests)
        self.biases: dict[int, set[int]] = {}  # by module: what is added to its addresses
        self.strangers: list[Region] = []  # of files that are not in the model
        self._starts = [region.start for region in mapped]
        self._modules: dict[int, tuple[int, int]] = {}
        by_digest = {module.digest: index for index, module in enumerate(model.modules)}
        for region in mapped:
            if region.file not in self.digests and region.is_on_disk and os.access(region.name, os.R_OK):
                self.digests[region.file] = digest(region.name)
            index = by_digest.get(self.digests.get(region.file, ""))
            if index is None:
                self.strangers += [region] if region.file in self.digests and region.is_on_disk else []
                continue
            for segment in model.modules[index].segments:
                offset = segment.offset - region.offset
                if segment.executable and -segment.size < offset < region.end - region.start:
                    bias = region.start + offset - segment.address
                    self.biases.setdefault(index, set()).add(bias)
                    self._modules[region.start] = index, bias
        self.newcomers = [region for region in self.strangers if may_join(model, region.name)]

    def region_at(self, address: int) -> Region | None:
        index = bisect.bisect(self._starts, address) - 1
        return self.regions[index] if index >= 0 and address < self.regions[index].end else None

    def place_after(self, address: int) -> int | None:
        """The place of an address that follows an instruction."""
        region = self.region_at(address - 1)
        found = region and self._modules.get(region.start)
        return place(found[0], address - found[1]) if found else None

    def addresses(self, constant: int) -> list[int]:
        """What a constant of the model is in this process: nothing, if its module is not loaded."""
        if module_of(constant) < 0:
            return [constant]
        return [bias + (constant & ADDRESS_MASK) for bias in self.biases.get(module_of(constant), ())]


def may_join(model: Model, path: str) -> bool:
    """Whether the program's code could have opened this library. Any may need glibc's own plug-ins."""
    glibc_plug_in = Path(path).parent.name == "gconv" or Path(path).name.startswith("libnss_")
    allowed = model.opens_any_library or (glibc_plug_in and os.stat(path).st_uid == 0)
    return allowed and is_native(Path(path))


@functools.cache
def vdso_sites() -> list[int]:
    """Offsets that may follow a system call in the vDSO, which is the same in every process."""
    found: list[int] = []
    for region in regions(os.getpid()):
        if region.name == VDSO:
            content = ctypes.string_at(region.start, region.end - region.start)
            found += (match.end() for match in re.finditer(re.escape(SYSTEM_CALL), content))
    return found
