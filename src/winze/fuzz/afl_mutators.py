"""Custom mutators written for AFL++, as shared libraries or Python modules. They run unconfined, as there."""

import ctypes
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from winze.errors import UsageError

# winze trims, schedules and delivers inputs itself.
_UNCALLED = (
    *("fuzz_count", "init_trim", "havoc_mutation", "queue_get", "queue_new_entry", "fuzz_send", "post_run"),
)
# Stands in for afl-fuzz's own state, which some mutators glance at.
_STATE_BYTES = 1 << 22


class Mutator(NamedTuple):
    fuzz: Callable[[bytes, bytes, int], bytes] | None  # from an input, a second one, and the largest size
    post_process: Callable[[bytes], bytes] | None
    uncalled: list[str]


def load_mutator(name: str, seed: int) -> Mutator:
    """A name with a slash is a library."""
    mutator = _load_library(name, seed) if "/" in name else _load_module(name, seed)
    if not (mutator.fuzz or mutator.post_process):
        raise UsageError(
            f"The custom mutator {name} has neither a fuzz nor a post_process function, "
            "which are the two that winze calls.\nAdd one, or unset its variable."
        )
    return mutator


def _load_library(path: str, seed: int) -> Mutator:
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    try:
        library = ctypes.CDLL(path)
        start = library.afl_custom_init
    except (OSError, AttributeError) as error:
        raise UsageError(
            f"Cannot load a custom mutator: {error}.\nCheck AFL_CUSTOM_MUTATOR_LIBRARY."
        ) from None
    calloc = ctypes.CDLL(None).calloc
    start.restype = calloc.restype = pointer
    own = pointer(start(pointer(calloc(size(_STATE_BYTES), size(1))), ctypes.c_uint(seed)))

    def call(function: Any, data: bytes, room: int, *more: object) -> bytes:
        """Mutators work in place, and some grow the input there."""
        if len(buffers[0]) < room:
            buffers[0] = ctypes.create_string_buffer(room)
        ctypes.memmove(buffers[0], data, len(data))
        function.restype, out = size, pointer()
        length = function(own, buffers[0], size(len(data)), ctypes.byref(out), *more)
        return ctypes.string_at(out, length) if out else b""

    def fuzz(data: bytes, other: bytes, limit: int) -> bytes:
        second = ctypes.create_string_buffer(other)
        return call(
            library.afl_custom_fuzz, data, max(limit, len(data)), second, size(len(other)), size(limit)
        )

    def post_process(data: bytes) -> bytes:
        return call(library.afl_custom_post_process, data, len(data))

    def has(hook: str) -> bool:
        return hasattr(library, f"afl_custom_{hook}")

    buffers = [ctypes.create_string_buffer(1)]
    return Mutator(
        fuzz if has("fuzz") else None,
        post_process if has("post_process") else None,
        [*filter(has, _UNCALLED)],
    )


def _load_module(name: str, seed: int) -> Mutator:
    def call(hook: str, *arguments: object) -> Any:
        try:
            return getattr(importlib.import_module(name), hook)(*arguments)
        except Exception as error:
            raise UsageError(
                f"The custom mutator {name} failed in {hook}: {error!r}.\n"
                "Check AFL_PYTHON_MODULE and PYTHONPATH. It runs in winze's own Python."
            ) from None

    def fuzz(data: bytes, other: bytes, limit: int) -> bytes:
        return bytes(call("fuzz", bytearray(data), bytearray(other), limit) or b"")

    def post_process(data: bytes) -> bytes:
        return bytes(call("post_process", bytearray(data)) or b"")

    call("init", seed)
    hooks = vars(importlib.import_module(name))
    uncalled = [hook for hook in _UNCALLED if hook in hooks]
    return Mutator(
        fuzz if "fuzz" in hooks else None, post_process if "post_process" in hooks else None, uncalled
    )
