"""The memory that a worker shares with its target: one batch, and what its runs report."""

import fcntl
import mmap
import os
from collections.abc import Sequence

import numpy as np

from winze.binary.template import Compare
from winze.run.protocol import MAX_BATCH, STRUCTS, TEXT_BYTES


class SharedMemory:
    """The target can write anything here, so every length and index is clamped on its way out."""

    def __init__(self) -> None:
        layout = STRUCTS["shared"]
        self.fd = os.memfd_create("winze", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(self.fd, layout.itemsize)
        # A target that shrank the file would crash winze at its next access.
        fcntl.fcntl(self.fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
        whole = np.ndarray((), layout, mmap.mmap(self.fd, layout.itemsize))
        self.batch = whole["batch"][()]
        self.runs, self.inputs, self.seen = whole["runs"], whole["inputs"], whole["seen"]
        self._late, self.is_forced = whole["late"], whole["is_forced"]
        self.edges, self.compares, self.texts = whole["edges"], whole["compares"], whole["texts"]
        self.stacks, self.mutation, self.mutant = whole["stacks"][()], whole["mutation"][()], whole["mutant"]

    def load(self, inputs: Sequence[bytes]) -> int:
        """Make a batch of as many of the inputs as fit, and return their number."""
        sizes = np.fromiter(map(len, inputs[:MAX_BATCH]), np.int64)
        ends = sizes.cumsum()
        count = int(ends.searchsorted(len(self.inputs), "right"))
        self.inputs.data[: ends[count - 1]] = b"".join(inputs[:count])
        self.runs["size"][:count] = sizes[:count]
        self.runs["offset"][:count] = (ends - sizes)[:count]
        return count

    def input(self, index: int, max_size: int) -> bytes:
        run = self.runs[index]
        return bytes(self.inputs.data[run["offset"] :][: min(run["size"], max_size)])

    def first_compares(self, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the first run's records and of their texts, with every index and length in bounds."""
        records = self.compares[: self.runs[0]["compares_end"]]
        records = records[records["site"] < len(sites)]
        texts = self.texts[: int(self.batch["texts"]) + 1].copy()
        records["text"] %= len(texts)
        is_text = sites["kind"][records["site"]] >= Compare.STRINGS
        for side in ("left", "right"):
            np.minimum(records[side], TEXT_BYTES, out=records[side], where=is_text)
        return records, texts

    def late_libraries(self) -> bytes:
        return bytes(self._late[: self.batch["late_bytes"]])

    def close(self) -> None:
        os.close(self.fd)
