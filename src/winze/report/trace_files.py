"""The folder that `winze trace` writes. It replaces an earlier trace's files and touches no others."""

import contextlib
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from winze.errors import MachineError, UsageError
from winze.report import trace_graph, trace_text
from winze.trace.result import Function, Trace

_MAX_STEM = 120
_JSON_START, _MAX_NAMES_BYTES = '{"graphs": ', 32 << 20
_GRAPH = re.compile(r"[^/]*_cfg\.(dot|svg)")


class TraceFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report, self.json = path / "bblockReport.txt", path / "trace.json"

    def prepare(self, inputs: Iterable[Path]) -> None:
        """Fail before the run, so that no run is wasted."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._draft.touch()
            self._draft.unlink()
        except OSError as error:
            raise UsageError(
                f"Cannot write to the folder {self.path}: {error.strerror}.\nGive -o another."
            ) from error
        replaced = {path.name for path in (self.report, self.json, *self._earlier_graphs())}
        for path in (each.resolve() for each in inputs if os.path.exists(each)):
            if path.name in replaced and path.parent == self.path.resolve():
                raise UsageError(f"The trace would replace {path}, which it reads.\nGive -o another folder.")

    def write(self, trace: Trace, *, svg: bool) -> list[Path]:
        """Return the graphs. They can take long, so they come last, where an interrupt costs least."""
        ran = [function for function in trace.functions if function.ran]
        stems = _file_stems(ran)
        names = [f"{stem}_cfg.{kind}" for kind in (("dot", "svg") if svg else ("dot",)) for stem in stems]
        try:
            for stale in self._earlier_graphs():
                stale.unlink(missing_ok=True)
            self._write(self.json, trace_text.as_json(trace, names).encode())
            self._write(self.report, trace_text.text(trace).encode())
            graphs = [trace_graph.dot(function) for function in ran]
            for name, graph in zip(names, graphs, strict=False):
                self._write(self.path / name, graph.encode())
            for name, graph in zip(names[len(graphs) :], graphs, strict=False):
                self._write(self.path / name, trace_graph.svg(graph))
        except OSError as error:
            raise MachineError(
                f"Cannot write the trace to {self.path}: {error.strerror}.\nMake room there, and trace again."
            ) from error
        finally:
            with contextlib.suppress(OSError):
                self._draft.unlink()
        return [self.path / name for name in names]

    @property
    def _draft(self) -> Path:
        return self.path / f".winze-{os.getpid()}.draft"

    def _write(self, path: Path, content: bytes) -> None:
        self._draft.write_bytes(content)
        self._draft.replace(path)

    def _earlier_graphs(self) -> Iterator[Path]:
        """They are the first value in trace.json, whose rest can take seconds to parse."""
        with contextlib.suppress(OSError, ValueError, TypeError), self.json.open() as file:
            if file.read(len(_JSON_START)) == _JSON_START:
                names, _ = json.JSONDecoder().raw_decode(file.read(_MAX_NAMES_BYTES))
                yield from (self.path / name for name in names if _GRAPH.fullmatch(name))


def _file_stems(functions: list[Function]) -> list[str]:
    """The symbol's name. One that is too long or not unique gets a mark that stays the same between runs."""
    stems = [re.sub(r"^[.-]|[^\w.$-]", "_", each.symbol, flags=re.ASCII) for each in functions]
    uses = Counter(stems)
    marks = (hashlib.sha256(f"{each.module} {each.address}".encode(errors="replace")) for each in functions)
    return [
        stem if uses[stem] == 1 and len(stem) <= _MAX_STEM else f"{stem[:_MAX_STEM]}-{mark.hexdigest()[:8]}"
        for stem, mark in zip(stems, marks, strict=True)
    ]
