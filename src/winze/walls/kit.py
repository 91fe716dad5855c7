"""The folder that `--break` fills: seeds and a dictionary, in forms that any fuzzer reads."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from winze.errors import MachineError, UsageError
from winze.fuzz.dictionary import MAX_TOKEN_BYTES
from winze.walls.result import Wall
from winze.walls.values import quoted

_HEADING = "# Tokens from winze walls --break\n"


class Kit:
    """It only ever adds to the folder, so a second run builds on the first."""

    def __init__(self, path: Path, corpora: Sequence[Path]) -> None:
        self.path, self.seeds, self.dictionary = path, path / "seeds", path / "walls.dict"
        self.crashes = path / "crashes"  # apart, since most fuzzers refuse a seed that crashes
        self.tokens = 0
        for corpus, own in ((corpus, own) for corpus in corpora for own in (self.seeds, self.crashes)):
            if Path(os.path.realpath(own)).is_relative_to(os.path.realpath(corpus)):
                raise UsageError(
                    f"The seeds in {path} would be written into the corpus {corpus}.\nGive -o another folder."
                )
        with self._explaining_faults():
            if self.dictionary.exists() and not self.dictionary.read_bytes().startswith(_HEADING.encode()):
                raise UsageError(
                    f"winze did not make {self.dictionary}, so it is left alone.\nGive -o another folder."
                )
            existing = next(each for each in (path, *path.absolute().parents) if each.exists())
            if not existing.is_dir() or not os.access(existing, os.W_OK):
                raise UsageError(f"{existing} is not a folder that you can write to.\nGive -o one that is.")

    def save(self, wall: Wall, data: bytes, extension: str, *, crashes: bool) -> Path:
        place = re.sub(r"[^\w.-]", "_", str(wall.location), flags=re.ASCII).lstrip(".-")[:80]
        path = (
            self.crashes if crashes else self.seeds
        ) / f"{place}-{hashlib.sha256(data).hexdigest()[:12]}{extension}"
        self._write(path, data)
        return path.absolute()

    def add_tokens(self, tokens: Sequence[bytes]) -> None:
        with self._explaining_faults():
            self.seeds.mkdir(parents=True, exist_ok=True)
            lines = self.dictionary.read_bytes().splitlines()[1:] if self.dictionary.exists() else []
        new = (quoted(token).encode() for token in tokens if 0 < len(token) <= MAX_TOKEN_BYTES)
        lines += [line for line in dict.fromkeys(new) if line not in lines]
        if lines:  # libFuzzer and winze refuse an empty one
            self._write(self.dictionary, _HEADING.encode() + b"".join(line + b"\n" for line in lines))
        self.tokens = len(lines)

    def _write(self, path: Path, content: bytes) -> None:
        with self._explaining_faults():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = self.path / f".draft-{os.getpid()}"
            try:
                draft.write_bytes(content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MachineError(
                f"Cannot write to {self.path}: {error.strerror}.\nMake room there, or give -o another folder."
            ) from None
