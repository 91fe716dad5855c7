"""The decoders that winze knows: where they are on this machine, and how to get those that are not."""

import importlib.metadata
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from winze import cache
from winze.diff.cohorts import file_version
from winze.errors import UsageError
from winze.run.checkup import Result

HOW_TO_GET = {
    "capstone": "pip install 'capstone>=5,<6'",
    "iced": "pip install iced-x86",
    "zydis": "apt install libzydis4.0",
    "bddisasm": "pip install pybddisasm",
    "libopcodes": "apt install binutils",
    "llvm": "apt install llvm",
}
_PACKAGES = {
    "capstone": ("capstone", "capstone/lib/libcapstone.so*"),
    "iced": ("iced-x86", "iced_x86/*.so"),
    "bddisasm": ("pybddisasm", "_pybddisasm*.so"),
}
_LIBRARIES = {"zydis": "libZydis.so.4*", "libopcodes": "libopcodes-[0-9]*.so", "llvm": "libLLVM*.so*"}
_FOLDERS = ("/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib")
_VERSION = re.compile(r"\d+(?:\.\d+){0,2}")
_SYMBOL_BYTES, _BINDING_AT, _WEAK = 24, 4, 0x20


@dataclass(frozen=True)
class Source:
    kind: str  # a key of HOW_TO_GET, or "worker"
    path: Path
    version: str
    as_given: str = ""  # a worker's path

    @property
    def name(self) -> str:
        """Empty for a worker, which names itself."""
        return self.kind if self.kind in HOW_TO_GET else ""

    @property
    def advice(self) -> str:
        if self.name:
            return "Leave it out by naming the others with --decoders."
        return "A worker is a shared object with `try_decode` and `char *worker_name`."

    def loadable(self) -> Path:
        if not self.path.name.startswith("_pybddisasm"):
            return self.path
        folder = cache.entry(f"{file_version(self.path)}-without-python", self._copy_without_python)
        return folder / "libbddisasm.so"

    def _copy_without_python(self, folder: Path) -> None:
        """The extension holds the whole C library. With Python's symbols weak, any process can load it."""
        import lief

        content, elf = bytearray(self.path.read_bytes()), lief.ELF.parse(self.path)
        table = elf.get_section(".dynsym") if elf else None
        assert elf and table
        for index, symbol in enumerate(elf.dynamic_symbols):
            if not symbol.shndx and str(symbol.name).startswith(("Py", "_Py")):
                at = table.offset + index * _SYMBOL_BYTES + _BINDING_AT
                content[at] = _WEAK | content[at] & 15
        (folder / "libbddisasm.so").write_bytes(content)


def find(name: str) -> Source | None:
    return _in_package(name) if name in _PACKAGES else _on_system(name)


def examine_decoders() -> dict[str, Result]:
    """For `winze doctor`."""
    return {
        name: Result("ok", f"decoder {source.version}")
        if (source := find(name))
        else Result("limited", f"not installed\nOnly `winze diff decoders` can use it. Get it with: {advice}")
        for name, advice in HOW_TO_GET.items()
    }


def _in_package(name: str) -> Source | None:
    package, pattern = _PACKAGES[name]
    try:
        found = importlib.metadata.distribution(package)
    except importlib.metadata.PackageNotFoundError:
        return None
    paths = Path(str(found.locate_file(""))).glob(pattern)
    return next(
        (
            Source(name, path, found.version if package.startswith(name) else f"{package} {found.version}")
            for path in paths
        ),
        None,
    )


def _on_system(name: str) -> Source | None:
    folders = [*filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")), *_FOLDERS]
    paths = [path for folder in folders for path in Path(folder).glob(_LIBRARIES[name]) if path.is_file()]
    # Of several LLVMs, the one that the system's tools use is the one to test.
    tools = [os.path.realpath(path) for path in map(shutil.which, ("llvm-config", "clang")) if path]

    def rank(path: Path) -> tuple[bool, list[int]]:
        numbers = [int(number) for number in _version_in(path).split(".") if number]
        return any(f"/llvm-{major}/" in tool for tool in tools for major in numbers[:1]), numbers

    best = max(paths, key=rank, default=None)
    return Source(name, best.absolute(), _version_in(best) or file_version(best)) if best else None


def _version_in(path: Path) -> str:
    return found[0] if (found := _VERSION.search(path.name)) else ""


def _at_path(kind: str, given: str) -> Source:
    try:
        return Source(kind, Path(given).absolute(), file_version(Path(given)))
    except OSError as error:
        raise UsageError(f"Cannot read the decoder {given}: {error.strerror}.\nCheck the path.") from None


def choose(names: Sequence[str] | None, workers: Sequence[str]) -> list[Source]:
    """Each name is a decoder's, or NAME=LIBRARY. None stands for all that are present."""
    sources = list(filter(None, map(find, HOW_TO_GET))) if names is None else list(map(_named, names))
    return sources + [replace(_at_path("worker", path), as_given=path) for path in workers]


def _named(text: str) -> Source:
    name, equals, library = text.partition("=")
    name = name.lower()
    if name not in HOW_TO_GET:
        raise UsageError(
            f"There is no decoder called {name}.\nChoose among {', '.join(HOW_TO_GET)}, or add a --worker."
        )
    if equals and name == "iced":
        raise UsageError("iced has no C library to name.\nAdd another build of it as a --worker.")
    if source := _at_path(name, library) if equals else find(name):
        return source
    raise UsageError(f"{name} is not installed.\nGet it with: {HOW_TO_GET[name]}")
