"""Decide on one system call, for a process whose modules lie at known addresses."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from winze.guard import bpf, calls
from winze.guard.model import Site, module_of
from winze.guard.monitor.evidence import Evidence
from winze.guard.monitor.layout import VDSO, Layout, vdso_sites
from winze.guard.monitor.rules import Rules

if TYPE_CHECKING:
    from winze.guard.automata import State
    from winze.guard.monitor.stack import Walk

_LOW = 0xFFFFFFFF
# The supervisor has to act on these, so neither the kernel nor the fast loop lets them through.
_NEED_ATTENTION = calls.IO_URING | {"clone3", "seccomp", "prctl"}
_PR_SET_SECCOMP, _NEW_LISTENER = 22, 1 << 3


class Verdict(NamedTuple):
    call: str
    objection: str = ""
    allowed: tuple[str, ...] = ()  # with an objection: what the model would have accepted
    state: "State | None" = None  # the thread's new one, if the call has a place in the order
    branching: int = 0
    returns: tuple[int, ...] = ()  # with an objection: the places that the call returns through
    hides_calls: bool = False  # it installs a filter that would take calls before the guard's own does


class Judge:
    def __init__(self, rules: Rules, layout: Layout) -> None:
        self.rules, self.layout = rules, layout

    def decide(self, evidence: Evidence, state: "State | None") -> Verdict:
        """With no state, the program has not started: no order is checked, and libc may set itself up."""
        rules, stop = self.rules, evidence.stop
        where = self.layout.place_after(stop.address)
        site = rules.sites.get((where or 0, stop.number))
        if state is None and site is None and (early := rules.early_sites.get((where or 0, stop.number))):
            return Verdict(early.call)
        if site is None or not stop.is_native:
            return self._outside_sites(evidence, where)
        evidence.is_repeatable &= not self._needs_attention(site)
        for position, constants in enumerate(site.constants):
            if constants and (objection := self._changed(evidence, site, position, constants)):
                return Verdict(site.call, objection)
        if site.call == "clone" and evidence.argument(0, calls.CLONE_UNTRACED):
            evidence.is_repeatable = False
        watched = rules.watched(site.call)
        if isinstance(watched, calls.When):
            watched = bool(evidence.argument(*watched))
        verdict = self._in_order(evidence, site, state) if watched and state else Verdict(site.call)
        return verdict._replace(hides_calls=True) if self._hides_calls(evidence, site.call) else verdict

    def permits(self) -> Iterator[bpf.Permit]:
        """The calls that the kernel can allow by itself."""
        for site in self.rules.model.sites:
            watched = self.rules.watched(site.call)
            kinds = zip(calls.signature(site.call), site.constants, strict=False)
            paths = [each for kind, constants in kinds if kind == calls.PATH for each in constants or ()]
            if watched is True or self._needs_attention(site) or any(map(self.rules.text_at, paths)):
                continue
            choices = [(_word(at), self._low_words(each)) for at, each in enumerate(site.constants) if each]
            forbidden = [(_word(watched.argument), watched.bits)] if watched else []
            forbidden += [(_word(0), calls.CLONE_UNTRACED)] if site.call == "clone" else []
            for address in self.layout.addresses(site.place):
                yield bpf.Permit(site.number, address, choices, forbidden)
        for region in self.layout.regions:
            for offset in vdso_sites() if region.name == VDSO else ():
                yield from (
                    bpf.Permit(number, region.start + offset, [], []) for number in self.rules.from_vdso
                )

    def _low_words(self, constants: list[int]) -> list[int]:
        return sorted({value & _LOW for each in constants for value in self.layout.addresses(each)})

    def _hides_calls(self, evidence: Evidence, call: str) -> bool:
        """A refused call matters only to the order, but one that a listener takes can still be made."""
        if not self.rules.automaton:
            return call == "seccomp" and bool(evidence.argument(1, _NEW_LISTENER))
        return call == "seccomp" or (call == "prctl" and evidence.argument(0, _LOW) == _PR_SET_SECCOMP)

    def _needs_attention(self, site: Site) -> bool:
        return site.call in _NEED_ATTENTION or (
            site.call == calls.SIGNAL_RETURN and bool(self.rules.automaton)
        )

    def _outside_sites(self, evidence: Evidence, where: int | None) -> Verdict:
        model, stop = self.rules.model, evidence.stop
        region = self.layout.region_at(stop.address - 1)
        if not stop.is_native:
            return Verdict(f"syscall_{stop.number}", "it uses the 32-bit or x32 interface")
        if region and region.name == VDSO and stop.number in self.rules.from_vdso:
            return Verdict("")
        call = calls.name_of(stop.number, model.machine)
        if where in self.rules.open_sites:  # a call that libseccomp has no name for
            return Verdict(call)
        here = tuple(site.call for site in model.sites if site.place == where)
        if where is None:
            origin = region.name if region and region.name.startswith("/") else "generated code"
            return Verdict(call, f"it comes from {origin}, which is not part of the program")
        if here:
            return Verdict(call, "this instruction never makes that call", here)
        if call in model.calls:
            return Verdict(call, "the program's code never comes to this instruction")
        return Verdict(call, "the program's code never makes that call", tuple(model.calls))

    def _changed(self, evidence: Evidence, site: Site, position: int, constants: list[int]) -> str:
        is_path = calls.signature(site.call)[position] == calls.PATH
        given = evidence.argument(position, -1 if is_path else _LOW)
        for constant in constants:
            text = self.rules.text_at(constant) if is_path else b""
            mask = -1 if text or (is_path and module_of(constant) >= 0) else _LOW
            if any(given & mask == value & mask for value in self.layout.addresses(constant)):
                if not text or evidence.holds(given, text + b"\0"):
                    return ""
                return f"its constant path {os.fsdecode(text)} has been overwritten"
        texts = [os.fsdecode(self.rules.text_at(each)) if is_path else "" for each in constants]
        numbers = [" or ".join(map(hex, self.layout.addresses(each))) for each in constants]
        wanted = " or ".join(text or number for text, number in zip(texts, numbers, strict=True) if number)
        return f"argument {position + 1} is {given:#x}, where the code has the constant {wanted}"

    def _in_order(self, evidence: Evidence, site: Site, state: "State") -> Verdict:
        from winze.guard.automata import Call
        from winze.guard.monitor.stack import walk

        automaton = self.rules.automaton
        assert automaton
        stack = walk(self.rules, self.layout, evidence, site.place)
        if stack.in_lazy_binding:  # the loader can cut in at any call, and leaves no trace
            return Verdict(site.call)
        allowed = automaton.allowed(state)
        objection = self._against_stack(evidence, site, stack) if self.rules.options.kind == "stack" else ""
        call = Call(site.place, site.number, tuple(reversed(stack.frames)), stack.whole)
        if not objection and (new := automaton.step(state, call)) is not None:
            return Verdict(site.call, state=new, branching=len(allowed))
        if not objection and site.call in allowed:
            objection = "the code has no way from the last call to this one, as it is made here"
        returns = tuple(automaton.graph.ends[node] for node in stack.frames)
        objection = objection or "the code cannot make that call next"
        return Verdict(site.call, objection, tuple(allowed), returns=tuple(filter(None, returns)))

    def _against_stack(self, evidence: Evidence, site: Site, stack: "Walk") -> str:
        assert self.rules.automaton
        model, graph = self.rules.model, self.rules.automaton.graph
        if stack.stray is not None and not graph.switches_stacks:
            region = self.layout.region_at(stack.stray)
            # A language runtime makes code of its own, and a plug-in joins the model only when it has to.
            foreign = self.layout.place_after(stack.stray) is None
            if not (foreign and (model.calls_any_export or region in self.layout.newcomers)):
                return f"the stack returns to {stack.stray:#x}, which follows no call that the code makes"
        for position, parameter in enumerate(site.passed):
            constants = None if parameter is None else self._passed(parameter, stack.frames)
            if constants and (objection := self._changed(evidence, site, position, constants)):
                return objection
        return ""

    def _passed(self, parameter: int, frames: list[int]) -> list[int] | None:
        """The constants that these very callers give a parameter."""
        assert self.rules.automaton
        ends = self.rules.automaton.graph.ends
        argument = self.rules.model.parameters[parameter].get(ends[frames[0]]) if frames else None
        if argument is None:
            return None
        outer = [self._passed(each, frames[1:]) for each in argument.parameters]
        inherited = [each for some in outer for each in some or ()]
        return None if None in outer else argument.constants + inherited


def _word(position: int) -> int:
    return bpf.ARGUMENTS + 8 * position
