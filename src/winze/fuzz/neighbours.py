"""New inputs of other fuzzers: the campaigns beside this one, and the folders that `-F` names."""

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from winze.fuzz.afl_files import name_fields
from winze.fuzz.events import Foreign
from winze.fuzz.seeds import read_start

# AFL++ writes its files in place, so the newest may not be whole yet.
_SETTLING_SECONDS = 0.5


class Neighbours:
    """Each session reads them all again: one that stopped may not have judged all that it had read."""

    def __init__(self, own: Path, corpora: Sequence[Path]) -> None:
        self._own, self._corpora = own, corpora
        self._read: dict[Path, set[str]] = {}
        self._unchanged_since: dict[Path, float] = {}

    def news(self) -> Iterator[Foreign]:
        peers = [path for path in self._own.parent.glob("[!.]*/queue") if path.parent.name != self._own.name]
        for folder in sorted(peers):
            yield from self._news_in(folder, folder.parent.name)
        for folder in self._corpora:
            yield from self._news_in(folder, f"foreign_{folder.name}")

    def _news_in(self, folder: Path, peer: str) -> Iterator[Foreign]:
        read, settled = self._read.setdefault(folder, set()), time.time() - _SETTLING_SECONDS
        label = re.sub(r"[^A-Za-z0-9_-]", "_", peer)[:50]
        with contextlib.suppress(OSError):  # its fuzzer may remove anything at any time
            if folder.stat().st_mtime < self._unchanged_since.get(folder, 0):
                return
            self._unchanged_since[folder] = settled
            for name in sorted(set(os.listdir(folder)) - read):
                path = folder / name
                if name.startswith(".") or not path.is_file():
                    continue
                if settled < path.stat().st_mtime < time.time() + _SETTLING_SECONDS:
                    self._unchanged_since[folder] = 0
                    continue
                read.add(name)
                with contextlib.suppress(OSError):
                    yield Foreign(read_start(path), f"sync:{label},src:{name_fields(name).get('id', 0):06}")
