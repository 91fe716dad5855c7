"""Models in the user's cache, named for the content of their files and built when first needed."""

import functools
import gc
import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from winze import cache
from winze.guard.calls import WATCHES
from winze.guard.model import Model, digest, read_model
from winze.guard.programs import check_native

_FILE = "model.json"
# What else decides which plug-ins a program can open.
_SETTINGS = ("/etc/nsswitch.conf", "/etc/ld.so.cache")


def model_for(files: Sequence[Path], plug_ins: Sequence[str], watches: Sequence[str]) -> Model:
    """`files` are the program, then the libraries that it starts with. `watches` are for ordered models."""
    key = _key(files, plug_ins)
    fuller = [WATCHES, *([] if watches else ([each] for each in WATCHES))]
    watches = next((each for each in fuller if cache.entry_path("-".join([key, *each])).exists()), watches)
    name = "-".join([key, *watches])

    def fill(folder: Path) -> None:
        from winze.guard.derive.build import build_model  # its libraries are slow to import

        gc.disable()  # it would scan millions of objects that all stay alive
        try:
            (folder / _FILE).write_text(build_model(files, plug_ins, watches).text())
        finally:
            gc.enable()

    model = read_model(cache.entry(name, fill) / _FILE)
    if model.changed_file():
        shutil.rmtree(cache.entry_path(name), ignore_errors=True)
        model = read_model(cache.entry(name, fill) / _FILE)
    return model


def model_of(program: Path, plug_ins: Sequence[str], watches: Sequence[str] = ()) -> Model:
    """For a program that is not running, with the libraries that the loader would find."""
    from winze.guard.derive.libraries import Search

    check_native(program)
    return model_for(Search(program.resolve()).add_needed(), plug_ins, watches)


def _key(files: Sequence[Path], plug_ins: Sequence[str]) -> str:
    program, *libraries = ((str(path), digest(str(path))) for path in files)
    settings = [digest(path) for path in _SETTINGS if os.access(path, os.R_OK)]
    described = ascii(
        (program, sorted(libraries), sorted(plug_ins), settings, os.environ.get("LD_LIBRARY_PATH"))
    )
    return f"{hashlib.sha256(_own_source() + described.encode()).hexdigest()[:32]}-model"


@functools.cache
def _own_source() -> bytes:
    here = Path(__file__)
    sources = sorted(
        [*here.parent.glob("derive/*.py"), *map(here.with_name, ("calls.py", "graph.py", "model.py"))]
    )
    return b"".join(map(Path.read_bytes, sources)) + cache.content_key(here).encode()
