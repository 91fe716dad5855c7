"""The names and files that tools written for AFL++ read."""

import os
import re
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from winze import __version__
from winze.fuzz.events import Find
from winze.fuzz.figures import Figures
from winze.run.target import Target

PLOT_HEADER = (
    "# relative_time, cycles_done, cur_item, corpus_count, pending_total, pending_favs, map_size, "
    "saved_crashes, saved_hangs, max_depth, execs_per_sec, total_execs, edges_found\n"
)
_MAX_ORIGIN_CHARACTERS = 100
_FIELD = re.compile(r"(?:^|,)([a-z]+):([0-9]+)")
_NUMBERED = re.compile(r"id:([0-9]+)")


def input_name(
    number: int,
    find: Find,
    *,
    parent: int | None,
    origin: str | None,
    milliseconds: int,
    runs: int,
    cov: bool,
) -> str:
    """`origin` is the name of the seed, if the find is one."""
    fields = [f"id:{number:06}"]
    if find.folder == "crashes":
        fields.append(f"sig:{find.signal or 0:02}")
    if origin is not None:
        plain = re.sub(r"[^A-Za-z0-9._+=-]", "_", origin)[-_MAX_ORIGIN_CHARACTERS:]
        return ",".join([*fields, "time:0", "execs:0", f"orig:{plain}"])
    if find.operation.startswith("sync:"):
        return ",".join([*fields, find.operation, *["+cov"] * (cov and find.folder == "queue")])
    if parent is not None:
        fields.append(f"src:{parent:06}")
    fields += [f"time:{milliseconds}", f"execs:{runs}", f"op:{find.operation}"]
    if cov and find.folder == "queue":
        fields.append("+cov")
    return ",".join(fields)


def name_fields(name: str) -> dict[str, int]:
    """The numbers in an input's name: `id`, `src`, `time` and so on."""
    return {key: int(value) for key, value in _FIELD.findall(name.partition(",orig:")[0])}


def input_names(folder: Path) -> list[str]:
    """The inputs in a queue or a folder like it, in the order of their numbers."""
    try:
        with os.scandir(folder) as entries:
            numbered = [
                (int(found[1]), entry.name)
                for entry in entries
                if (found := _NUMBERED.match(entry.name)) and entry.is_file()
            ]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [name for _, name in sorted(numbered)]


def is_afl_campaign(folder: Path) -> bool:
    return (folder / "queue").is_dir() and any(
        (folder / name).is_file() for name in ("fuzzer_stats", "fuzzer_setup")
    )


def stored_progress(folder: Path) -> tuple[int, int]:
    """The runs and seconds of a campaign that AFL++ made."""
    path = folder / "fuzzer_stats"
    values = dict(re.findall(rb"(?m)^(\w+) *: ([0-9]+)$", path.read_bytes() if path.is_file() else b""))
    return int(values.get(b"execs_done", 0)), int(values.get(b"run_time", 0))


def cmdline(target: Target) -> str:
    return "".join(f"{word}\n" for word in target.command)


def fuzzer_setup(argv: Sequence[str]) -> str:
    """The section for the environment stays empty, because an environment holds secrets."""
    quoted = ("'" + word.replace("'", "'\"'\"'") + "'" for word in argv)
    return f"# environment variables:\n# command line:\n{' '.join(quoted)}\n"


def fuzzer_stats(figures: Figures, target: Target, argv: Sequence[str]) -> str:
    values = {
        "start_time": int(figures.started),
        "last_update": int(time.time()),
        "run_time": int(figures.seconds),
        "fuzzer_pid": os.getpid(),
        "cycles_done": 0,  # winze draws from its queue by weight, so it has no cycles
        "cycles_wo_finds": 0,
        "execs_done": figures.runs,
        "execs_per_sec": f"{figures.runs / figures.seconds:.2f}",
        "execs_ps_last_min": f"{figures.runs_per_second:.2f}",
        "corpus_count": figures.corpus,
        "corpus_favored": figures.favoured,
        "max_depth": figures.depth,
        "cur_item": figures.entry,
        "pending_favs": 0,
        "pending_total": figures.unvisited,
        "bitmap_cvg": _coverage(figures),
        "saved_crashes": figures.crashes,
        "saved_hangs": figures.hangs,
        "last_find": int(figures.last_find),
        "last_crash": int(figures.last_crash),
        "last_hang": int(figures.last_hang),
        "exec_timeout": target.timeout_ms,
        "edges_found": figures.edges,
        "total_edges": figures.total_edges,
        "afl_banner": target.program.name,
        "afl_version": f"winze-{__version__}",
        "target_mode": figures.mode,
        "command_line": shlex.join(argv),
    }
    return "".join(f"{key:18}: {_inert(str(value))}\n" for key, value in values.items())


def plot_row(figures: Figures) -> str:
    return (
        f"{int(figures.seconds)}, 0, {figures.entry}, {figures.corpus}, {figures.unvisited}, 0, "
        f"{_coverage(figures)}, {figures.crashes}, {figures.hangs}, {figures.depth}, "
        f"{figures.runs_per_second:.2f}, {figures.runs}, {figures.edges}\n"
    )


def _coverage(figures: Figures) -> str:
    return f"{figures.edges / max(figures.total_edges, 1):.2%}"


def _inert(value: str) -> str:
    """afl-whatsup evaluates each value as a double-quoted shell string."""
    return re.sub(r'["$`\\]|[^ -~]', "_", value)
