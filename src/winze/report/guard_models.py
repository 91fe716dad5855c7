"""What a model allows, and why."""

from pathlib import Path

from winze.guard.mimicry import Opening
from winze.guard.model import ADDRESS_MASK, Model, Unresolved, module_of
from winze.report.guard_alarms import function_at, wrapped
from winze.report.terminal import printable

_MAX_UNRESOLVED = 20


def function_name(model: Model, where: int) -> str:
    return function_at(model.modules[module_of(where)].path, where & ADDRESS_MASK)


def call_path(model: Model, call: str) -> list[str]:
    """The plainest way to a call: from the program's own code if there is one, and short."""
    sites = [site for site in model.sites if site.call == call]
    if not sites:
        return ["the loader, before the program starts"]
    widened = {each.place for each in model.unresolved}
    best = min(sites, key=lambda site: (site.place in widened, module_of(site.path[0]) != 0, len(site.path)))
    steps = [
        f"{function_name(model, each)} ({Path(model.modules[module_of(each)].path).name})"
        for each in best.path
    ]
    if best.path[0] != model.entry:
        steps[0] += ", through a pointer"
    if best.place in widened:
        steps[-1] += ", with a number that is computed"
    return [printable(step) for step in steps]


def explanation(model: Model, call: str) -> str:
    return "\n".join(
        [call, *(f"  {'-> ' if at else ''}{step}" for at, step in enumerate(call_path(model, call)))]
    )


def unresolved_site(model: Model, site: Unresolved) -> dict[str, object]:
    return {
        "module": model.modules[module_of(site.place)].path,
        "address": site.place & ADDRESS_MASK,
        "function": function_name(model, site.place - 1),
        "reason": site.what,
    }


def overview(model: Model, openings: list[Opening]) -> str:
    program = printable(model.modules[0].path)
    lines = [
        f"{program} can make {len(model.calls)} system calls once it has started:",
        wrapped(model.calls, "  "),
    ]
    if loading := sorted(set(model.loading) - set(model.calls)):
        lines += ["", "Only before that:", wrapped(loading, "  ")]
    if model.unresolved:
        lines += ["", "Not resolved, and so widened:"]
        for site in (unresolved_site(model, each) for each in model.unresolved[:_MAX_UNRESOLVED]):
            lines.append(
                printable(f"  {site['function']} ({Path(str(site['module'])).name}): {site['reason']}")
            )
        if len(model.unresolved) > _MAX_UNRESOLVED:
            lines.append(f"  and {len(model.unresolved) - _MAX_UNRESOLVED} more, which --json lists")
    if openings:
        lines += [
            "",
            "Dangerous calls, and after what share of the program's calls each model allows them next:",
        ]
        lines.append(f"  {'call':24}{'can':24}{'set':>5}{'digraph':>9}{'callgraph':>11}{'stack':>12}")
    for each in openings:
        by_stack = f"{each.stack * 100:.0f}-{each.callgraph:.0%}"
        lines.append(
            f"  {each.call:24}{each.danger:24}{1:5.0%}{each.digraph:9.0%}{each.callgraph:11.0%}{by_stack:>12}"
        )
    return "\n".join(lines)
