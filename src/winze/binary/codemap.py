"""The code map: functions, blocks, branches, jump tables and calls of one ELF file."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from winze import cache
from winze.binary.instructions import FlagUse, Flow, Indexes, Instructions, Mask, following, previous

LINKER_STUB = "it is a linker stub"


@dataclass(frozen=True)
class CodeMap:
    """Places are rows of `instructions`. Functions are consecutive runs of rows, and cover them all."""

    instructions: Instructions
    content: NDArray[np.uint8]  # from the first instruction to the last
    function_starts: Indexes
    names: dict[int, list[str]]  # by address; also the names of linker stubs and import slots
    unsafe: dict[int, str]  # the reason, for each function that cannot be moved
    pointed_at: Indexes  # instructions that a symbol names, or whose address is taken
    landing_pads: Indexes  # where exceptions resume
    table_jumps: Indexes  # with table_targets: one pair for each distinct way through a jump table
    table_targets: Indexes
    table_sizes: dict[int, int]  # the number of entries, by jump
    strings: tuple[bytes, ...] = ()

    @cached_property
    def function_of(self) -> Indexes:
        return np.cumsum(self.instructions.mask(self.function_starts)) - 1

    @cached_property
    def function_ends(self) -> Indexes:
        return np.append(self.function_starts[1:], len(self.instructions))

    @cached_property
    def linker_stubs(self) -> Mask:
        """By function."""
        stubs = [function for function, reason in self.unsafe.items() if reason == LINKER_STUB]
        return np.isin(np.arange(len(self.function_starts)), stubs)

    @cached_property
    def computed_jumps(self) -> Mask:
        """Indirect jumps, other than tail calls through a fixed slot."""
        return np.asarray(self.instructions.flows(Flow.INDIRECT_JUMP) & (self.instructions.reference == 0))

    def with_parts(self, functions: Mask) -> Mask:
        """Add the functions into which these go on other than by a call: their split-off parts."""
        sources, targets = self._crossings
        functions = functions.copy()
        while not functions[reached := targets[functions[sources]]].all():
            functions[reached] = True
        return functions

    @cached_property
    def _crossings(self) -> tuple[Indexes, Indexes]:
        code = self.instructions
        jumps = np.flatnonzero(code.flows(Flow.BRANCH, Flow.JUMP) & (code.target_row >= 0))
        sources, targets = (
            np.append(jumps, self.table_jumps),
            np.append(code.target_row[jumps], self.table_targets),
        )
        callable_ = code.mask(np.append(self.pointed_at, code.target_row[code.flows(Flow.CALL)]))
        tail_call = code.mask(self.function_starts)[targets] & (
            callable_[targets] | code.flows(Flow.JUMP)[sources]
        )
        crossing = (self.function_of[sources] != self.function_of[targets]) & ~tail_call
        return self.function_of[sources[crossing]], self.function_of[targets[crossing]]

    def bytes_of(self, rows: Indexes) -> list[bytes]:
        code, content = self.instructions, self.content.data
        starts = (code.address[rows] - code.address[0]).tolist()
        return [
            bytes(content[at : at + size]) for at, size in zip(starts, code.size[rows].tolist(), strict=True)
        ]

    def function_names(self, function: int) -> list[str]:
        return self.names.get(int(self.instructions.address[self.function_starts[function]]), [])

    def functions_with(self, rows: Indexes | Mask) -> Mask:
        return np.bincount(self.function_of[rows], minlength=len(self.function_starts)) > 0

    def calls_to(self, names: set[str]) -> Indexes:
        """Calls and tail calls to functions of these names, in this module or another."""
        addresses = [address for address, known in self.names.items() if not names.isdisjoint(known)]
        code = self.instructions
        direct = np.flatnonzero(code.flows(Flow.CALL, Flow.JUMP))
        through_slot = np.flatnonzero(code.flows(Flow.INDIRECT_CALL, Flow.INDIRECT_JUMP))
        callees = np.append(code.target[direct], code.reference[through_slot])
        return np.sort(np.append(direct, through_slot)[np.isin(callees, addresses)])

    @cached_property
    def jumped_to(self) -> Mask:
        """Instructions that control may reach other than from the one before."""
        ways = [self.instructions.target_row, self.pointed_at, self.landing_pads, self.table_targets]
        return self.instructions.mask(np.concatenate([self.function_starts, self.orphans, *ways]))

    @cached_property
    def orphans(self) -> Indexes:
        """Code that no direct flow reaches: if it runs, an indirect jump leads there."""
        code = self.instructions
        known = code.mask(np.concatenate([self.function_starts, code.target_row, self.landing_pads]))
        after_known_padding = np.append(False, (known & code.flows(Flow.PADDING))[:-1])
        unreached = ~(known | after_known_padding | code.fallen_into | code.flows(Flow.PADDING))
        return np.flatnonzero(unreached)

    @cached_property
    def block_starts(self) -> Indexes:
        code = self.instructions
        after_branch = np.append(False, code.flows(Flow.BRANCH)[:-1])
        return np.flatnonzero(self.jumped_to | after_branch)

    @cached_property
    def flags_live(self) -> Mask:
        """Whether a counter placed before each instruction has to keep the flags."""
        code, function_of = self.instructions, self.function_of
        needed = code.uses(FlagUse.NEEDS_KEPT)
        settled = needed | code.uses(FlagUse.REPLACES)
        deciding = following(settled | ~code.flows(Flow.NEXT, Flow.PADDING, Flow.SYSTEM_CALL))
        direct = np.flatnonzero(code.flows(Flow.BRANCH, Flow.JUMP, Flow.CALL) & ~settled)
        targets = code.target_row[direct]
        onward = np.where(code.flow[direct] == Flow.BRANCH, direct + 1, -1)
        calls = np.flatnonzero(code.flows(Flow.CALL) & (code.target_row >= 0))
        calls = calls[~np.append(self.jumped_to, True)[calls + 1]]  # else it may be one that never returns
        returns, computed = np.flatnonzero(code.flows(Flow.RETURN)), np.flatnonzero(self.computed_jumps)
        landings = np.concatenate([self.orphans, self.pointed_at, self.table_targets])

        # Row -1 and the row past the end both land on an extra row, where nothing is live.
        live, deciding, known = np.append(needed, False), np.append(deciding, len(code)), -1
        while known != (known := int(live.sum())):
            live[direct] = live[deciding[targets]] | live[deciding[onward]]
            live[computed] = self.functions_with(landings[live[deciding[landings]]])[function_of[computed]]
            live[self.table_jumps[live[deciding[self.table_targets]]]] = True
            # Hand-written functions may leave their result in the flags.
            callees = code.target_row[calls[live[deciding[calls + 1]]]]
            live[returns] = self.functions_with(callees)[function_of[returns]]
        return np.asarray(live[deciding[:-1]])

    @cached_property
    def conditions(self) -> tuple[Indexes, Indexes]:
        """Each instruction that reads the flags, and the one in straight-line code that set them."""
        code = self.instructions
        readers = np.flatnonzero(code.uses(FlagUse.READS))
        setters = previous(code.uses(FlagUse.WRITES))[readers]
        barriers = previous(~code.flows(Flow.NEXT, Flow.PADDING, Flow.BRANCH))[readers]
        found = setters > barriers
        return readers[found], setters[found]


def code_map(path: Path) -> CodeMap:
    def fill(folder: Path) -> None:
        from winze.binary.analysis import analyse  # its libraries are slow to import

        (folder / "map.pickle").write_bytes(pickle.dumps(analyse(path)))

    folder = cache.entry(f"{cache.content_key(path)}-map", fill)
    loaded: CodeMap = pickle.loads((folder / "map.pickle").read_bytes())
    return loaded
