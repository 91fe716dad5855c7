"""Find the model for what a process has really loaded."""

import hashlib
import os
from pathlib import Path

from winze import cache
from winze.errors import TargetError, UsageError
from winze.guard.model import Model, digest
from winze.guard.monitor.judge import Judge
from winze.guard.monitor.layout import Layout, Region, may_join, regions
from winze.guard.monitor.rules import Options, Rules
from winze.guard.programs import check_native
from winze.guard.store import model_for


class Models:
    def __init__(self, options: Options, given: Model | None) -> None:
        """A `given` model is for the first program."""
        self.options, self._given = options, Rules(given, options) if given else None
        self._rules: dict[tuple[object, ...], Rules] = {}

    def for_new_program(self, thread: int, entry: int) -> Judge:
        mapped = regions(thread)
        own = next((region for region in mapped if region.start <= entry < region.end), None)
        if own is None:
            raise TargetError(
                f"winze cannot read the program of process {thread}, to model it.\nMake the file readable."
            )
        program = Path(own.name) if own.is_on_disk else _copy_of(Path(f"/proc/{thread}/exe").read_bytes())
        check_native(program)
        libraries = {region.name for region in mapped if region.is_on_disk and region.file != own.file}
        files, digests = [program, *map(Path, sorted(libraries))], {own.file: digest(str(program))}
        given, self._given = self._given, None
        if given is None:
            return _judge(self._rules_for(files, ()), mapped, digests)
        judge = _judge(given, mapped, digests)
        others = [region.name for region in judge.layout.strangers]
        if others or digests[own.file] != given.model.modules[0].digest:
            raise UsageError(
                f"The model was not made from {(*others, program)[0]} as it is now.\n"
                "Build it again with winze guard build, or leave out --from."
            )
        return judge

    def reconsider(self, thread: int, judge: Judge, ever_mapped: frozenset[str]) -> Judge | None:
        """A judge who knows of the libraries loaded since, or else one whose model includes them.

        One that has been closed again counts too, since its calls may have led an ordered model astray.
        """
        mapped, model = regions(thread), judge.rules.model
        if mapped and mapped != judge.layout.regions:
            # A file that has been unmapped may have left its inode to another.
            digests = {
                each.file: judge.layout.digests[each.file]
                for each in mapped
                if each.file in judge.layout.digests
            }
            return _judge(judge.rules, mapped, digests)
        known = {module.digest for module in model.modules}
        closed = (path for path in ever_mapped if os.path.isfile(path) and digest(path) not in known)
        newcomers = {*(region.name for region in judge.layout.newcomers), *closed}
        opened = {*judge.rules.opened, *(path for path in newcomers if may_join(model, path))}
        if opened == set(judge.rules.opened):
            return None
        files = [
            Path(module.path) if module.is_unchanged() else _copy_of(content)
            for module, content in zip(model.modules, judge.rules.contents, strict=True)
            if not module.plug_in
        ]
        rules = self._rules_for(files, tuple(sorted(filter(os.path.isfile, opened))))
        return None if rules is judge.rules else _judge(rules, judge.layout.regions, judge.layout.digests)

    def _rules_for(self, files: list[Path], opened: tuple[str, ...]) -> Rules:
        key = *files, *opened, *(digest(str(path)) for path in (*files, *opened))
        if key not in self._rules:
            model = model_for(files, (*self.options.plug_ins, *opened), self.options.watches)
            self._rules[key] = Rules(model, self.options, opened)
        return self._rules[key]


def _judge(rules: Rules, mapped: list[Region], digests: dict[tuple[str, str], str]) -> Judge:
    return Judge(rules, Layout(rules.model, mapped, digests))


def _copy_of(content: bytes | memoryview) -> Path:
    """Code can run from a file that has no name, or that an upgrade has replaced."""

    def fill(folder: Path) -> None:
        (folder / "code").write_bytes(content)

    return cache.entry(f"{hashlib.sha256(content).hexdigest()[:32]}-copy", fill) / "code"
