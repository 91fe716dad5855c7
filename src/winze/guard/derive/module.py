"""One ELF file of a program, seen through its code map and its linkage."""

from functools import cached_property
from pathlib import Path

import numpy as np

from winze.binary.codemap import code_map
from winze.binary.dataflow import row_effects
from winze.binary.effects import CHANGE, LOAD, OFFSET, Effect
from winze.binary.instructions import Flow, Indexes, Mask, following, previous
from winze.binary.linkage import Import, Linkage, read_at
from winze.binary.x86_64.effects import CONVENTION, adds_registers, effects, fixed_addresses, stack_switches

_MAX_IDIOM_ROWS = 40
_MAX_TEXT_BYTES = 4096
_GOES_ON = (Flow.NEXT, Flow.PADDING, Flow.SYSTEM_CALL)


class ByFunction:
    """Rows, each with a number, grouped by the function that they lie in."""

    def __init__(self, module: "Module", rows: Indexes, numbers: Indexes) -> None:
        order = np.argsort(rows, kind="stable")
        self._rows: list[int] = rows[order].tolist()
        self.numbers: list[int] = numbers[order].tolist()
        self._bounds = np.searchsorted(rows[order], [*module.starts, len(module.code)]).tolist()

    def __getitem__(self, function: int) -> list[tuple[int, int]]:
        part = slice(self._bounds[function], self._bounds[function + 1])
        return list(zip(self._rows[part], self.numbers[part], strict=True))


class Module:
    def __init__(self, index: int, path: Path, link: Linkage, plug_in: bool) -> None:
        self.index, self.path, self.link, self.plug_in = index, path, link, plug_in
        self.map = code_map(path)
        self.code = self.map.instructions
        self.content = path.read_bytes()
        self.starts: list[int] = self.map.function_starts.tolist()
        self.function_of = self.map.function_of.data  # a memoryview is indexed far faster than an array
        self.flow, self.address = self.code.flow.data, self.code.address.data

    @property
    def is_go(self) -> bool:
        """Go has a calling convention and stacks of its own, and finds methods by their offsets."""
        return ".go.buildinfo" in self.link.sections

    def row_at(self, address: int) -> int:
        row = int(self.code.address.searchsorted(address))
        return row if row < len(self.code) and self.address[row] == address else -1

    def rows_of(self, function: int) -> Indexes:
        return np.arange(self.starts[function], self.map.function_ends[function])

    def read(self, address: int) -> memoryview:
        return read_at(memoryview(self.content), self.link.segments, address)

    def text_at(self, address: int) -> bytes | None:
        """The string at an address, if the program cannot change it."""
        fixed = [segment for segment in self.link.segments if not segment.writable]
        text, end, _ = bytes(read_at(memoryview(self.content), fixed, address)[:_MAX_TEXT_BYTES]).partition(
            b"\0"
        )
        return text if end else None

    @cached_property
    def stubs(self) -> dict[int, int]:
        """The slot that each stub jumps through, by the rows where the stub can be entered."""
        code = self.code
        jumps = np.flatnonzero(
            code.flows(Flow.INDIRECT_JUMP) & np.isin(code.reference, list(self.link.slots))
        )
        jumps = jumps[self.map.linker_stubs[self.map.function_of[jumps]]]
        entries = np.append(jumps, jumps - code.fallen_into[jumps])
        return dict(zip(entries.tolist(), np.tile(code.reference[jumps], 2).tolist(), strict=True))

    @cached_property
    def crossings(self) -> tuple[Indexes, Indexes]:
        """Each way into another function that is not a call: where from, and where to."""
        code, found = self.code, self.map
        jumps = np.flatnonzero(code.flows(Flow.JUMP, Flow.BRANCH) & (code.target_row >= 0))
        # A call that ends a function does not return, whatever its callee can do elsewhere.
        fallen = found.function_starts[(code.fallen_into & ~self.after_call)[found.function_starts]]
        pads = code.at(np.array(self.link.far_pads, np.int64).reshape(-1, 2))
        pads = pads[(pads >= 0).all(axis=1)]
        sources = np.concatenate([jumps, fallen - 1, found.table_jumps, pads[:, 0]])
        targets = np.concatenate([code.target_row[jumps], fallen, found.table_targets, pads[:, 1]])
        crossing = found.function_of[sources] != found.function_of[targets]
        return sources[crossing], targets[crossing]

    @cached_property
    def after_call(self) -> Mask:
        real = previous(~self.code.flows(Flow.PADDING))
        return self.code.flows(Flow.CALL, Flow.INDIRECT_CALL)[real]

    @cached_property
    def transfers(self) -> ByFunction:
        """Direct calls and crossings, with their targets."""
        calls = np.flatnonzero(self.code.flows(Flow.CALL) & (self.code.target_row >= 0))
        sources, targets = self.crossings
        return ByFunction(self, np.append(calls, sources), np.append(self.code.target_row[calls], targets))

    @cached_property
    def mentions(self) -> ByFunction:
        """Instructions that name an address, with that address."""
        columns = [self.code.reference]
        if not self.link.position_independent:
            fixed = fixed_addresses(self.map)
            columns += [
                self.code.constant * (self.code.target == 0),
                np.where(np.isin(fixed, list(self.entries)), fixed, 0),
            ]
        rows = [np.flatnonzero(column) for column in columns]
        addresses = [column[some] for column, some in zip(columns, rows, strict=True)]
        return ByFunction(self, np.concatenate(rows), np.concatenate(addresses))

    @cached_property
    def entries(self) -> dict[int, int]:
        """The rows, by address, that a pointer may call. Other pointers into code are labels or chance."""
        code, found = self.code, self.map
        inside = (~code.fallen_into & ~self.dispatches[found.function_of]) | self.after_call
        inside &= ~code.mask(np.append(found.table_targets, found.landing_pads)) & ~code.flows(Flow.PADDING)
        rows = np.flatnonzero(inside | code.mask(np.array([*self.starts, *self.stubs], np.int64)))
        return dict(zip(code.address[rows].tolist(), rows.tolist(), strict=True))

    @cached_property
    def dispatches(self) -> Mask:
        return self.map.functions_with(self.map.computed_jumps)

    @cached_property
    def pointers(self) -> dict[int, Import | int]:
        """Without relocations to go by, any aligned word of data that equals a function's address is one."""
        pointers = dict(self.link.pointers)
        if not self.link.position_independent:
            for segment in self.link.segments:
                start = segment.address + -segment.address % 8
                content = self.read(start)
                words = np.frombuffer(content, np.int64, len(content) // 8)
                found = np.flatnonzero(np.isin(words, list(self.entries)))
                pointers.update(zip((start + 8 * found).tolist(), words[found].tolist(), strict=True))
        return {address: target for address, target in pointers.items() if address not in self.link.slots}

    @cached_property
    def groups(self) -> dict[int, list[int]]:
        """Functions that share their frame, like a function and its cold part. Lone ones are left out."""
        sources, targets = self.crossings
        jump = self.code.flows(Flow.JUMP, Flow.BRANCH)[sources]
        jump &= self.code.target_row[sources] == targets
        tail_call = jump & self.code.mask(np.array([*self.starts, *self.stubs], np.int64))[targets]
        groups: dict[int, list[int]] = {}
        pairs = self.map.function_of[np.stack([sources, targets])[:, ~tail_call]]
        for one, other in np.unique(pairs, axis=1).T.tolist():
            joined = sorted({*groups.get(one, [one]), *groups.get(other, [other])})
            groups.update(dict.fromkeys(joined, joined))
        return groups

    def group(self, function: int) -> list[int]:
        return self.groups.get(function) or [function]

    @cached_property
    def leaders(self) -> Indexes:
        """For each function, the first of its group."""
        leaders = np.arange(len(self.starts))
        leaders[list(self.groups)] = [group[0] for group in self.groups.values()]
        return leaders

    @cached_property
    def ways_in(self) -> Mask:
        """Rows that can be entered from outside their group, whether or not by code that is reached."""
        code, (sources, targets) = self.code, self.crossings
        leader = self.leaders[self.map.function_of]
        exported = [each.address for exports in self.link.exports.values() for each in exports]
        stored = [each for each in self.pointers.values() if isinstance(each, int)]
        taken = {*stored, *self.mentions.numbers, *self.link.called_by_loader} & self.entries.keys()
        pointed_at = code.at([self.link.entry, *exported, *taken])
        called = code.target_row[code.flows(Flow.CALL)]
        return code.mask(np.concatenate([called, targets[leader[sources] != leader[targets]], pointed_at]))

    @cached_property
    def block_starts(self) -> Mask:
        return self.code.mask(self.map.block_starts)

    @cached_property
    def pads(self) -> Mask:
        return self.code.mask(self.map.landing_pads)

    @cached_property
    def ends_openly(self) -> Mask:
        """By function: whether it has a return or an indirect jump."""
        return self.map.functions_with(self.code.flows(Flow.RETURN, Flow.INDIRECT_JUMP, Flow.UNSUPPORTED))

    @cached_property
    def labels(self) -> Mask:
        """Where a computed jump is known to land."""
        found = self.map
        pointed_at = self.code.mask(found.pointed_at) & ~self.code.mask(found.function_starts)
        return pointed_at | self.code.mask(np.append(found.table_targets, found.orphans))

    def is_switch(self, jump: int) -> bool:
        """Whether a computed jump surely stays in its function."""
        if table := int(self.code.constant[jump]):
            first = int.from_bytes(self.read(table)[:8], "little")
            return jump in self.map.table_sizes and self.row_at(first) >= 0 and first not in self.entries
        last = self.effects_at(jump)[-1]
        row = jump - 1
        while last.kind == OFFSET and not self.map.jumped_to[row + 1] and self.flow[row] == Flow.NEXT:
            if any(step.register == last.source and step.kind <= CHANGE for step in self.effects_at(row)):
                return adds_registers(self.map.bytes_of(np.array([row]))[0])
            row -= 1
        return False

    @cached_property
    def far_jumps(self) -> list[int]:
        """Returns and indirect jumps that follow a change of stack, as in longjmp and exceptions."""
        found = []
        ends = following(~self.code.flows(*_GOES_ON, Flow.BRANCH))
        for switch in stack_switches(self.map).tolist():
            end = int(ends[switch])
            if end < len(self.code) and self.flow[end] in (Flow.RETURN, Flow.INDIRECT_JUMP):
                steps = (step for each in row_effects(self.map, np.arange(switch, end)) for step in each)
                if not any(step[:3] == (OFFSET, CONVENTION.stack, CONVENTION.frame) for step in steps):
                    found.append(end)
        return found

    def switches_stacks(self, far_jump: int) -> bool:
        """A coroutine's switch resumes by a return, or saves the stack pointer too and calls nothing."""
        function = self.function_of[far_jump]
        steps = (step for each in row_effects(self.map, self.rows_of(function)) for step in each)
        if any(step.kind == OFFSET and step.source == CONVENTION.stack != step.register for step in steps):
            return not self.makes_calls(function)
        return self.flow[far_jump] == Flow.RETURN

    def makes_calls(self, function: int) -> bool:
        return bool(np.isin(self.code.flow[self.rows_of(function)], (Flow.CALL, Flow.INDIRECT_CALL)).any())

    def reads_return_address(self, entry: int) -> bool:
        """That is how setjmp, getcontext and vfork begin."""
        row = entry
        for _ in range(_MAX_IDIOM_ROWS):
            if row < 0 or row >= len(self.code) or self.flow[row] not in (*_GOES_ON, Flow.JUMP):
                break
            for kind, register, source, offset, _size in self.effects_at(row):
                if (kind, source, offset) == (LOAD, CONVENTION.stack, 0):
                    return True
                if register == CONVENTION.stack:
                    return False
            row = int(self.code.target_row[row]) if self.flow[row] == Flow.JUMP else row + 1
        return False

    def effects_at(self, row: int) -> tuple[Effect, ...]:
        at = self.address[row] - self.address[0]
        return effects(bytes(self.map.content.data[at : at + self.code.size.data[row]]), self.address[row])
