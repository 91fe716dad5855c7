"""Put a model together."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from winze.errors import UsageError
from winze.guard.derive import glibc
from winze.guard.derive.reach import Reach
from winze.guard.derive.sites import Sites, place_after, system_calls
from winze.guard.derive.values import Values
from winze.guard.model import ADDRESS_MASK, Model, ModuleFile, Site, Unresolved, digest, module_of, place

_MAX_NAMES = 1 << 12
_OPENERS = {"dlopen": 0, "dlmopen": 1}  # with the position of the name
_FINDERS = {"dlsym": 1, "dlvsym": 1}


def build_model(files: Sequence[Path], plug_ins: Sequence[str], watches: Sequence[str]) -> Model:
    """`files` are the program and those that it starts with. `watches` are for the ordered models."""
    program, reach = files[0], Reach(files)
    for name in plug_ins:
        if not reach.open_library(name, whole=True):
            raise UsageError(f"Cannot find the library {name} for {program}. Give --lib its full path.")
    values = Values(reach)
    opens_any, finds_any = _follow_names(reach, values)
    sites = Sites(reach, values, bool(watches))
    early = _early_sites(reach, sites)
    loader_sites = system_calls(reach.loader) if reach.loader else []
    loading = [*early, *(site for where in loader_sites for site in sites.regardless_of_callers(where))]
    first = reach.modules[0]
    # The C library inside a static program is beyond telling apart, and with it what it may open.
    holds_loader = reach.loader is None and (glibc.is_inside(first) or glibc.is_loader(first))
    fields: dict[str, Any] = {
        "machine": first.link.machine,
        "entry": place(0, first.link.entry),
        "loader": reach.loader.index if reach.loader else None,
        "loading": sorted({site.call for site in loading}),
        "opens_any_library": bool(opens_any) or holds_loader,
        "calls_any_export": bool(finds_any),
        "modules": [
            ModuleFile(str(m.path), digest(str(m.path)), m.link.segments, m.plug_in) for m in reach.modules
        ],
        "unresolved": sorted([*sites.unresolved, *opens_any, *finds_any]),
        "sites": sites.all(),
        "early_sites": early,
        "parameters": sites.parameters,
    }
    if watches:
        from winze.guard.derive.flow import flow_graph
        from winze.guard.derive.orders import derive_order

        graph, frames = flow_graph(reach, values, sites)
        fields["graph"] = graph.fields()
        fields["orders"] = {watch: derive_order(graph, frames, watch).fields() for watch in watches}
    return Model(fields)


def _follow_names(reach: Reach, values: Values) -> tuple[list[Unresolved], list[Unresolved]]:
    """Add what dlopen and dlsym can find. Return the calls to each whose name is not a constant."""
    reach.settle()
    while True:
        size = len(reach.reached), len(reach.taken), len(reach.modules)
        opens_any, finds_any = list[Unresolved](), list[Unresolved]()
        for caller, names in _names_passed(reach, values, _OPENERS):
            found = [reach.open_library(name, caller, whole=False) for name in names or ()]
            if names is None or not all(found):
                what = "dlopen of a library that is not known yet: it joins the model when it is loaded"
                opens_any.append(Unresolved(place_after(reach, caller), what))
        for caller, names in _names_passed(reach, values, _FINDERS):
            for name in names or ():
                reach.take_export(name, caller)
            if names is None:
                if not finds_any:
                    reach.take_every_export(caller)
                what = "dlsym of a computed name: every exported function may be called"
                finds_any.append(Unresolved(place_after(reach, caller), what))
        reach.settle()
        if size == (len(reach.reached), len(reach.taken), len(reach.modules)):
            return opens_any, finds_any


def _names_passed(
    reach: Reach, values: Values, functions: dict[str, int]
) -> list[tuple[int, list[str] | None]]:
    passed: list[tuple[int, list[str] | None]] = []
    for function, position in functions.items():
        for entry in reach.exported(function):
            for caller in reach.callers.get(entry, ()):
                constants = values.constants(caller, position, _MAX_NAMES)
                texts = [_text(reach, constant) for constant in constants or () if constant]
                known = constants is not None and None not in texts
                passed.append((caller, sorted(map(os.fsdecode, filter(None, texts))) if known else None))
            if entry in reach.taken:
                passed.append((entry, None))
    return passed


def _text(reach: Reach, constant: int) -> bytes | None:
    """A plain number can be an address only in a program with fixed addresses."""
    module = reach.modules[max(module_of(constant), 0)]
    is_address = module_of(constant) >= 0 or not module.link.position_independent
    return module.text_at(constant & ADDRESS_MASK) if is_address else None


def _early_sites(reach: Reach, sites: Sites) -> list[Site]:
    """Those of libc's own start-up, which the loader runs before any constructor."""
    functions = reach.exported(glibc.EARLY_START)
    for start in functions:
        functions += reach.callees(start).difference(functions, reach.reached)
    candidates = (
        where for module in reach.modules if glibc.is_libc(module) for where in system_calls(module)
    )
    early = [where for where in candidates if reach.function_at(where) in functions]
    return [site for where in early for site in sites.regardless_of_callers(where)]
