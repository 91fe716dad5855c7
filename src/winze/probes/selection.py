"""Which code gets probes: the program and its libraries, but not libc or a sanitizer's runtime."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Flow, Indexes, Mask
from winze.probes.choice import Choice, names_module, names_source

if TYPE_CHECKING:
    from winze.binary.functions import Functions

_VERSION = r"(-[\d.]+)?\.so[\d.]*"
_SYSTEM_LIBRARY = re.compile(
    rf"(ld-linux.*|ld|lib(c|m|mvec|dl|rt|pthread|resolv|util|anl|nss_\w+|gcc_s|unwind)){_VERSION}"
)
_SANITIZER_LIBRARY = re.compile(rf"lib((a|hwa|l|t|ub)san|clang_rt\..*){_VERSION}")
_RUNTIMES = "asan|hwasan|lsan|msan|tsan|ubsan|sanitizer|sancov|interception"
# Instrumented functions have these in their names, but never at the start.
_RUNTIME_FUNCTION = re.compile(
    rf"_*({_RUNTIMES}|interceptor)_|_Z+N[KL]?\d+(__({_RUNTIMES})|fuzzer)[\dL]|_Unwind_|__afl_"
    r"|LLVMFuzzerMutate$"
)
_HARNESS_PREFIX = "LLVMFuzzer"
_COVERAGE_CALLBACK = "__sanitizer_cov_trace_"
_SANITIZER_REPORT = re.compile(r"__(a|hwa|l|m|t)san_init|__ubsan_handle_")


def is_system_library(path: Path) -> bool:
    return (
        bool(_SYSTEM_LIBRARY.fullmatch(path.name))
        or path.parent.name == "gconv"
        or is_sanitizer_library(path)
    )


def is_sanitizer_library(path: Path) -> bool:
    """Its system calls are its own business, so unlike libc it needs no map at all."""
    return bool(_SANITIZER_LIBRARY.fullmatch(path.name))


def own_functions(path: Path, code_map: CodeMap, choice: Choice) -> tuple[Mask, set[str]]:
    """The target's functions that the user wants probed, and the patterns that matched."""
    if is_system_library(path):
        return np.zeros(len(code_map.function_starts), bool), set()
    own = ~linked_runtime(code_map) & ~code_map.linker_stubs
    if not choice.patterns:
        return own, set()
    from winze.binary.functions import Functions  # its libraries are slow to import

    functions = Functions(path)
    chosen, matched = chosen_functions(choice, functions)
    return functions.with_parts(own & chosen), matched


def chosen_functions(choice: Choice, functions: "Functions") -> tuple[Mask, set[str]]:
    """What the user chose in one module, and the patterns that matched anything there."""
    found = {pattern: _matching(pattern, functions) for pattern in choice.patterns}
    chosen = np.full(len(functions), not choice.only)
    for pattern in choice.only:
        chosen |= found[pattern]
    for pattern in choice.ignore:
        chosen &= ~found[pattern]
    return chosen, {pattern for pattern, mask in found.items() if mask.any()}


def _matching(pattern: str, functions: "Functions") -> Mask:
    if names_module(pattern, functions.path):
        return np.ones(len(functions), bool)
    files = {file for file in set(functions.files) if file and names_source(pattern, file)}
    return np.asarray(functions.matching(pattern) | [file in files for file in functions.files], bool)


def movable(code_map: CodeMap, wanted: Mask) -> Mask:
    return wanted & ~np.isin(np.arange(len(wanted)), list(code_map.unsafe))


def coverage_callbacks(code_map: CodeMap) -> Indexes:
    """A libFuzzer build's calls to its own engine."""
    names = (name for known in code_map.names.values() for name in known)
    return code_map.calls_to({name for name in names if name.startswith(_COVERAGE_CALLBACK)})


def uses_sanitizer(code_map: CodeMap) -> bool:
    return any(_SANITIZER_REPORT.match(name) for known in code_map.names.values() for name in known)


def linked_runtime(code_map: CodeMap) -> Mask:
    """A statically linked runtime: functions with its names, and helpers that only they call."""
    count = len(code_map.function_starts)
    names = [code_map.function_names(function) for function in range(count)]
    runtime = np.array([any(map(_RUNTIME_FUNCTION.match, known)) for known in names], bool)
    if not runtime.any():
        return runtime
    code = code_map.instructions
    calls = np.flatnonzero(code.flows(Flow.CALL, Flow.JUMP) & (code.target_row >= 0))
    callers, callees = code_map.function_of[calls], code_map.function_of[code.target_row[calls]]
    callers, callees = callers[callers != callees], callees[callers != callees]
    harness = np.array([any(name.startswith(_HARNESS_PREFIX) for name in known) for known in names], bool)
    helper_like = (np.bincount(callees, minlength=count) > 0) & ~harness
    while True:
        called_from_outside = np.bincount(callees[~runtime[callers]], minlength=count) > 0
        helpers = helper_like & ~called_from_outside & ~runtime
        if not helpers.any():
            return runtime
        runtime |= helpers
