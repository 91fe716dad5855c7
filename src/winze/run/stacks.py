"""The stacks that the runtime has written down for one run, as places in files."""

import bisect
import os
import re
from pathlib import Path
from typing import NamedTuple

from winze.run.memory import SharedMemory

_MAPPING = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) \S+ ([0-9a-f]+) \S+ \d+ +(/.*)$", re.MULTILINE)


class Place(NamedTuple):
    module: Path
    start: int  # where the module was loaded
    address: int  # in the process


class Stacks:
    """Taking them clears the record for the next run."""

    def __init__(self, memory: SharedMemory) -> None:
        record = memory.stacks
        self.signal, self.address = int(record["signal"]), int(record["address"])
        self.stack_pointer = int(record["stack_pointer"])
        self.taken: list[list[int]] = [
            stack["frames"][: stack["depth"]].tolist() for stack in record["taken"][: record["count"]]
        ]
        self._mappings: list[tuple[int, int, bytes, int]] = []
        starts: dict[bytes, int] = {}
        for start, end, offset, name in _MAPPING.findall(
            bytes(record["mappings"][: record["mappings_bytes"]])
        ):
            first = starts.setdefault(name, int(start, 16) - int(offset, 16))
            self._mappings.append((int(start, 16), int(end, 16), name, first))
        record["signal"] = record["count"] = record["mappings_bytes"] = 0

    def place(self, address: int) -> Place | None:
        index = bisect.bisect(self._mappings, (address + 1,)) - 1
        if index < 0 or address >= self._mappings[index][1]:
            return None
        _, _, name, start = self._mappings[index]
        return Place(Path(os.fsdecode(name.replace(b"\\012", b"\n"))), start, address)
