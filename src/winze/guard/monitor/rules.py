"""A model, made ready for checking calls under one choice of options."""

import bisect
import mmap
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from winze.binary.linkage import read_at
from winze.guard import calls
from winze.guard.model import ADDRESS_MASK, Model, module_of

if TYPE_CHECKING:
    from winze.binary.frame_rules import FrameRule, Saved
    from winze.guard.automata import CallGraph

_MAX_PATH_BYTES = 4096


class Options(NamedTuple):
    kind: str = "set"
    watch: str = "usual"
    k: int = 2
    plug_ins: tuple[str, ...] = ()
    report_only: bool = False
    sees_refused: bool = False  # check even the calls that an outer filter refuses

    @property
    def watches(self) -> list[str]:
        return [] if self.kind == "set" else [self.watch]


class Rules:
    def __init__(self, model: Model, options: Options, opened: tuple[str, ...] = ()) -> None:
        """`opened` are the libraries that joined the model while the program ran."""
        self.model, self.options, self.opened = model, options, opened
        self.sites = {(site.place, site.number): site for site in model.sites}
        self.early_sites = {(site.place, site.number): site for site in model.early_sites}
        self.open_sites = {each.place for each in model.unresolved} & {site.place for site in model.sites}
        self.from_vdso = {site.number for site in model.sites if site.call in calls.FROM_VDSO}
        self.frame_rule = cache(self._frame_rule)
        # Mapped now, since an upgrade may replace the files while the program runs.
        self.contents = [_mapped(module.path, module.digest) for module in model.modules]

    @cached_property
    def automaton(self) -> "CallGraph | None":
        if self.options.kind == "set":
            return None
        from winze.guard.automata import automaton

        return automaton(self.model, self.options.kind, self.options.watch, self.options.k)

    def watched(self, call: str) -> bool | calls.When:
        return self.options.kind != "set" and calls.watched(call, self.options.watch)

    def text_at(self, constant: int) -> bytes:
        """The string that a constant points to, if the program cannot change it. Else nothing."""
        index = max(module_of(constant), 0)
        module = self.model.modules[index]
        if module_of(constant) < 0 and not module.segments[0].address:
            return b""
        fixed = [segment for segment in module.segments if not segment.writable]
        content = read_at(self.contents[index], fixed, constant & ADDRESS_MASK)[:_MAX_PATH_BYTES]
        return bytes(content).partition(b"\0")[0]

    def _frame_rule(self, after: int) -> "tuple[FrameRule, Saved] | None":
        """For the instruction that ends at a place."""
        from winze.binary.frame_rules import frame_rule

        assert self.automaton
        graph, index = self.automaton.graph, module_of(after)
        at = bisect.bisect(graph.function_starts, after - 1) - 1
        if at < 0 or module_of(graph.function_starts[at]) != index:
            return None
        content, segments = self.contents[index], self.model.modules[index].segments
        return frame_rule(
            lambda address: read_at(content, segments, address),
            graph.unwind_entries[at],
            after - 1 & ADDRESS_MASK,
        )


@cache
def _mapped(path: str, _digest: str) -> memoryview:
    """Once for all models, as each mapping holds a descriptor."""
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
