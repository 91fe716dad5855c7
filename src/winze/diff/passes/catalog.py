"""The passes and filters that can be named: the built-in ones, and those of a user's passes.yml."""

import difflib
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml

from winze.diff.passes import users
from winze.diff.passes.builtin import FILTERS
from winze.diff.passes.filter import EVERYTHING, Filter
from winze.errors import UsageError

MAX_YAML_BYTES = 1 << 20
_MAX_DEPTH = 100
_FUNCTION = re.compile(r"(.+\.py|[\w.]+):(\w+)")
_Field = Literal["input", "status", "ndecoded", "result", "other"]


class _Spec(msgspec.Struct):
    """A user's filter. Unless it says what it reads or writes, nothing is moved across it."""

    run: str
    name: str | None = None
    desc: str | None = None
    needs: list[str] | None = None
    not_before: list[str] | None = None
    reads: list[_Field] | None = None
    writes: list[_Field] | None = None
    remembers: bool | None = None
    cost: Annotated[float, msgspec.Meta(ge=0)] = 2000
    keeps: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5


class _ListedSpec(_Spec, forbid_unknown_fields=True):
    pass


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:  # type: ignore[type-arg]
        """Keys are names even if they look like numbers, and YAML would let a repeated one win silently."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


class Catalog:
    def __init__(self, path: Path | None = None) -> None:
        self.passes: dict[str, list[str]] = {}
        self._specs: dict[str, tuple[_Spec, Path]] = {}  # with the folder that its path starts from
        self._folder = path.parent if path else Path()
        self._read_passes(Path(__file__).with_name("passes.yml"))
        if path:
            for spec_file in sorted(path.parent.glob("pass/*/spec.yml")):
                self._declare(_load(spec_file, _Spec), spec_file.parent, spec_file.parent.name)
            self._read_passes(path)

    def _read_passes(self, path: Path) -> None:
        for name, entries in (
            _load(path, dict[str, list[str | _ListedSpec] | str | None] | None) or {}
        ).items():
            self.passes[name] = [
                entry if isinstance(entry, str) else self._declare(entry, path.parent, entry.run)
                for entry in ([entries] if isinstance(entries, str) else entries or [])
            ]

    def _declare(self, spec: _Spec, folder: Path, default_name: str) -> str:
        name = spec.name or default_name
        if self._specs.setdefault(name, (spec, folder)) != (spec, folder):
            raise UsageError(f"Two different filters are called {name}.\nRename the one in {folder}.")
        return name

    def filters(self, name: str) -> list[Filter]:
        """In the order that defines the result: as listed, but each after those that it depends on."""
        if name not in self.passes and not self._is_filter(name):
            raise self._unknown(f"There is no pass or filter called {name}.", name)
        listed = dict.fromkeys(self._expand(name, (), set()) if name in self.passes else [name])
        chosen: dict[str, Filter] = {}
        waiting = list(listed)
        while waiting:
            if (each := waiting.pop()) not in chosen:
                chosen[each] = self._filter(each)
                for other in (*chosen[each].needs, *chosen[each].not_before):
                    if not self._is_filter(other):
                        raise self._unknown(f"{each} depends on {other}, which is not a filter.", other)
                waiting += chosen[each].needs
        ordered: dict[str, Filter] = {}

        def place(each: str, path: tuple[str, ...]) -> None:
            _refuse_cycle(each, path, "filters depend on")
            if each not in ordered:
                for other in (*chosen[each].needs, *chosen[each].not_before):
                    if other in chosen:
                        place(other, (*path, each))
                ordered[each] = chosen[each]

        for each in listed:
            place(each, ())
        return list(ordered.values())

    def _expand(self, name: str, path: tuple[str, ...], done: set[str]) -> Iterable[str]:
        _refuse_cycle(name, path, "passes include")
        for entry in () if name in done else self.passes[name]:
            if (
                entry in self._specs
                or entry in FILTERS
                or (entry not in self.passes and self._is_filter(entry))
            ):
                yield entry
            elif entry in self.passes:
                yield from self._expand(entry, (*path, name), done)
            else:
                raise self._unknown(f"The pass {name} lists {entry}, which is not a filter or a pass.", entry)
        done.add(name)

    def _is_filter(self, name: str) -> bool:
        known = name in self._specs or name in FILTERS
        return known or bool(_FUNCTION.fullmatch(name)) or os.path.isfile(self._folder / name)

    def _filter(self, name: str) -> Filter:
        if name in FILTERS and name not in self._specs:
            return FILTERS[name]
        spec, folder = self._specs.get(name) or (_Spec(name), self._folder)
        if found := _FUNCTION.fullmatch(spec.run):
            stage = partial(users.run_function, name, users.load_function(found[1], found[2], folder))
        else:
            program = (folder / spec.run).absolute()
            if not (os.path.isfile(program) and os.access(program, os.X_OK)):
                raise UsageError(
                    f"The filter {name} runs {program}, which is not an executable file.\n"
                    "Check the path, or use chmod +x. Name a Python function as FILE.py:FUNCTION."
                )
            stage = partial(users.run_program, name, program)
        is_declared = spec.reads is not None or spec.writes is not None
        return Filter(
            name=name,
            description=spec.desc or f"runs {spec.run}",
            reads=EVERYTHING if spec.reads is None else frozenset(spec.reads),
            writes=frozenset(spec.writes or ()) if is_declared else EVERYTHING,
            needs=tuple(spec.needs or ()),
            not_before=tuple(spec.not_before or ()),
            remembers=not is_declared if spec.remembers is None else spec.remembers,
            cost=spec.cost,
            keeps=spec.keeps,
            stage=stage,
        )

    def _unknown(self, problem: str, name: str) -> UsageError:
        close = difflib.get_close_matches(name.lower(), {*self.passes, *FILTERS, *self._specs}, 1)
        guess = f"Did you mean {close[0]}? " if close else ""
        return UsageError(f"{problem}\n{guess}See them all with: winze diff pass --list")


def _refuse_cycle(name: str, path: tuple[str, ...], relation: str) -> None:
    if name in path:
        cycle = " -> ".join([*path[path.index(name) :], name])
        raise UsageError(f"These {relation} each other in a cycle: {cycle}.\nRemove one of the links.")
    if len(path) > _MAX_DEPTH:
        raise UsageError(
            f"These {relation} each other over {_MAX_DEPTH} deep, from {path[0]}.\nFlatten them."
        )


def _load(path: Path, shape: object) -> Any:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_YAML_BYTES + 1)
        if len(text) > MAX_YAML_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_YAML_BYTES >> 20} MB.\nIs it the right file?")
        return msgspec.convert(yaml.load(text, _Loader), shape)
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}.\nCheck the path and its permissions."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(
            f"{path}{line}: {error.problem}.\nMend the YAML there. It is indented with spaces."
        ) from None
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError, ValueError) as error:
        wanted = (
            "a filter's `name` and `run`" if shape is _Spec else "each pass's name and its list of filters"
        )
        raise UsageError(f"{path}: {str(error).splitlines()[0]}.\nIt must give {wanted}.") from None
