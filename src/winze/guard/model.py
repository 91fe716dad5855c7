"""A model as it is stored: one versioned JSON file, with a line for each module and each site.

A *place* is an address in one of the model's modules: the module's number, counted from 1, above the
40 bits of the address in its ELF file. A constant is a place, or a number under 2**32.
"""

import binascii
import hashlib
import json
import os
import zlib
from array import array
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from winze.binary.linkage import Segment
from winze.errors import UsageError
from winze.guard import calls

FORMAT = 1
ADDRESS_BITS = 40
ADDRESS_MASK = (1 << ADDRESS_BITS) - 1
_MAX_FILE_BYTES = 1 << 30
_KEY = "winze_guard_model"


def place(module: int, address: int) -> int:
    return module + 1 << ADDRESS_BITS | address


def module_of(where: int) -> int:
    """-1 for a constant that is a plain number."""
    return (where >> ADDRESS_BITS) - 1


def digest(path: str) -> str:
    status = os.stat(path)
    return _digest(path, status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _digest(path: str, *_version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class ModuleFile(NamedTuple):
    path: str
    digest: str
    segments: list[Segment]
    plug_in: bool  # not loaded at the start

    def is_unchanged(self) -> bool:
        return (
            os.path.isfile(self.path) and os.access(self.path, os.R_OK) and digest(self.path) == self.digest
        )


class Site(NamedTuple):
    """One call that one instruction can make."""

    place: int  # just after the instruction, as the kernel reports it
    call: str
    number: int
    constants: list[list[int] | None]  # for each argument: the values it can have, or None for any
    passed: list[int | None]  # for each argument: the parameter that it comes from, in `Model.parameters`
    path: list[int]  # the functions through which it is reached


class Argument(NamedTuple):
    """What one call passes: constants, and parameters of the caller."""

    constants: list[int]
    parameters: list[int]


class Unresolved(NamedTuple):
    place: int
    what: str


class Model:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.machine: str = fields["machine"]
        self.entry: int = fields["entry"]
        self.loader: int | None = fields["loader"]
        self.loading: list[str] = fields["loading"]  # the calls of the loader, before the program starts
        self.opens_any_library: bool = fields["opens_any_library"]
        self.calls_any_export: bool = fields["calls_any_export"]
        self.modules = [
            ModuleFile(path, content, [Segment(*each) for each in segments], plug_in)
            for path, content, segments, plug_in in fields["modules"]
        ]
        self.sites = [Site(*each) for each in fields["sites"]]
        self.early_sites = [Site(*each) for each in fields["early_sites"]]  # only before the program starts
        self.unresolved = [Unresolved(*each) for each in fields["unresolved"]]

    @cached_property
    def calls(self) -> list[str]:
        """Those allowed once the loader has finished."""
        return sorted({site.call for site in self.sites} - calls.IO_URING)

    @cached_property
    def parameters(self) -> list[dict[int, Argument]]:
        """For each parameter: what is passed for it, by the return address of the call."""
        return [{call: Argument(*rest) for call, *rest in each} for each in self.fields["parameters"]]

    def changed_file(self) -> str | None:
        """The first of its files that is no longer what the model was made from."""
        return next((module.path for module in self.modules if not module.is_unchanged()), None)

    def text(self) -> str:
        def field(value: object) -> str:
            if isinstance(value, list) and value and isinstance(value[0], list | tuple):
                return "[\n" + ",\n".join(f"  {json.dumps(row)}" for row in value) + "\n ]"
            return json.dumps(value)

        body = ",\n".join(f' "{key}": {field(value)}' for key, value in self.fields.items())
        rest = f' "calls": {json.dumps(self.calls)},\n{body}\n}}\n'
        return f'{{"{_KEY}": {FORMAT}, "checksum": {zlib.crc32(rest.encode())},\n{rest}'


def read_model(path: Path) -> Model:
    again = "Make one with: winze guard build PROGRAM -o FILE"
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_BYTES)
        fields = json.loads(text)
        version = fields.pop(_KEY)
    except OSError as error:
        raise UsageError(f"Cannot read the model {path}: {error.strerror}.\n{again}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UsageError(f"{path} is not a guard model, or was not copied whole.\n{again}") from None
    if version != FORMAT:
        raise UsageError(f"{path} has model format {version}, from a newer winze. Upgrade winze.\n{again}")
    # The tables refer to one another by position, so an edit would break them in ways hard to see.
    if fields.pop("checksum", None) != zlib.crc32(f"{text.strip()}\n".partition("\n")[2].encode()):
        raise UsageError(f"The model {path} was changed after winze wrote it.\n{again}")
    del fields["calls"]
    return Model(fields)


def pack(numbers: "array[int]") -> str:
    """A long column, as text."""
    return numbers.typecode + binascii.b2a_base64(zlib.compress(numbers, 1), newline=False).decode()


def unpack(text: str) -> "array[int]":
    return array(text[0], zlib.decompress(binascii.a2b_base64(text[1:])))
