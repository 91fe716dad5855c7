"""The functions that must stay where they are, each with the reason that the user is given."""

import numpy as np

from winze.binary.codemap import LINKER_STUB, CodeMap
from winze.binary.instructions import Flow, Indexes, Mask, previous
from winze.binary.x86_64.decode import handler_jumps


def unsafe_functions(
    found: CodeMap, undeclared: Mask, named: Indexes, stubs: Mask, text_relocations: bool
) -> dict[int, str]:
    """`undeclared` rows have no unwind entry or sized symbol; a symbol or a relocation gives the `named`."""
    code = found.instructions
    undeclared = undeclared[found.function_starts][found.function_of]  # or its padding would count against it
    last_real = code.mask(previous(np.append(~code.flows(Flow.PADDING), False))[found.function_ends])
    falls_into_code = code.mask(np.append(named, code.target_row) - 1)
    open_ended = last_real & code.flows(Flow.NEXT, Flow.SYSTEM_CALL) & ~falls_into_code
    stray = (code.target != 0) & (code.target_row < 0)
    reasons = {
        "it has no unwind entry, and may be data": undeclared & ~_shown_to_be_code(found, named),
        "it has no unwind entry and does not end like code": undeclared & open_ended,
        "it reads its own address through a call": code.flows(Flow.CALL)
        & (code.target == code.end)
        & ~last_real,
        "it jumps into the middle of an instruction": stray & ~code.flows(Flow.CALL),
        "it holds data, or an instruction that cannot be moved": code.flows(Flow.UNSUPPORTED),
        "it is part of an unwinder, which looks up its own frame": _unwinder(found, stubs),
        "the loader changes its code": np.full(len(code), text_relocations),
        LINKER_STUB: stubs,
    }
    return {
        function: reason
        for reason, rows in reasons.items()
        for function in np.unique(found.function_of[rows]).tolist()
    }


def _shown_to_be_code(found: CodeMap, named: Indexes) -> Mask:
    """By row. A table among the code may well decode, but nothing jumps to it, and it jumps nowhere."""
    code = found.instructions
    jumps = np.flatnonzero(code.target_row >= 0)
    evidence = np.concatenate([named, jumps, code.target_row[jumps], found.table_targets])
    return found.functions_with(evidence)[found.function_of]


def _unwinder(found: CodeMap, stubs: Mask) -> Mask:
    """By row: a statically linked unwinder's ways in, which all call one function to describe their frame."""
    code, function_of = found.instructions, found.function_of
    rows = code.at(np.array(handler_jumps(found.content.tobytes()), np.int64) + code.address[0])
    calls = np.flatnonzero(code.flows(Flow.CALL) & (code.target_row >= 0) & ~stubs[code.target_row])
    raisers = np.unique(function_of[rows[rows >= 0]])
    callees = [set(code.target[calls[function_of[calls] == raiser]].tolist()) for raiser in raisers]
    shared = set.intersection(*callees) if len(callees) > 1 else set()
    return found.functions_with(calls[np.isin(code.target[calls], list(shared))])[function_of]
