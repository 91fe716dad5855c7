"""Find the harness in a libFuzzer binary that has been stripped."""

import numpy as np

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Flow

HARNESS = "LLVMFuzzerTestOneInput"
_DRIVER = "_ZN6fuzzer12FuzzerDriverEPiPPPcPFiPKhmE"
_OPTIONAL_HOOK = "LLVMFuzzerCustomCrossOver"  # stays a dynamic symbol, since it is weak


def stripped_names(found: CodeMap, entry: int) -> dict[int, list[str]]:
    """The entry point hands main to libc, and libFuzzer's main only hands the harness to its driver."""
    known = {name for names in found.names.values() for name in names}
    code = found.instructions
    if _OPTIONAL_HOOK not in known or HARNESS in known:
        return {}

    def functions_named_in(address: int, operands: np.ndarray) -> list[int]:
        function = found.function_of[code.at([address])[0]]
        own = code.address[found.function_starts[~found.linker_stubs]]
        return list(np.intersect1d(operands[found.function_of == function], own).tolist())

    pointers, callees = code.reference | code.constant, code.target * code.flows(Flow.CALL, Flow.JUMP)
    for main in functions_named_in(entry, pointers):
        match functions_named_in(main, pointers), functions_named_in(main, callees):
            case [harness], [driver]:
                return {harness: [HARNESS], driver: [_DRIVER]}
    return {}
