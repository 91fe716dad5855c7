"""A user's own filters: a Python function over one cohort, or a program over JSONL."""

import contextlib
import importlib
import importlib.util
import io
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import msgspec

from winze.diff.cohorts import Cohorts, Stream
from winze.diff.store import jsonl
from winze.errors import UsageError


def load_function(source: str, name: str, folder: Path) -> Callable[[Any], Any]:
    """`source` is a file, which like a module is looked for beside the passes."""
    sys.path.append(str(folder.absolute()))
    try:
        if source.endswith(".py"):
            spec = importlib.util.spec_from_file_location(
                f"winze_filter_{Path(source).stem}", folder / source
            )
            assert spec and spec.loader
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(source)
        function: Callable[[Any], Any] = getattr(module, name)
    except Exception as error:
        raise UsageError(
            f"Cannot load the filter {source}:{name}: {type(error).__name__}: {error}.\n"
            f"Check that {source} is in {folder.absolute()} and defines {name}."
        ) from None
    return function


def run_function(name: str, function: Callable[[Any], Any], stream: Stream) -> Stream:
    for cohorts in stream:
        kept = []
        for cohort in map(msgspec.json.decode, jsonl.encode(cohorts).splitlines()):
            given = cohort["input"]
            try:
                with contextlib.redirect_stdout(sys.stderr):  # a print() must not end up among the cohorts
                    verdict = function(cohort)
                if verdict:
                    kept.append(msgspec.json.encode(verdict if isinstance(verdict, dict) else cohort))
            except Exception as error:
                raise UsageError(
                    f"The filter {name} failed on the input {given}: {type(error).__name__}: {error}.\n"
                    "It gets a cohort as a dict, and returns whether to keep it, or a new dict."
                ) from None
        for result in jsonl.read(io.BytesIO(b"\n".join(kept)), f"the output of {name}"):
            yield _with_known_targets(result, cohorts)


def _with_known_targets(result: Cohorts, before: Cohorts) -> Cohorts:
    """JSONL has no place for names and versions."""
    same = [each.worker_so for each in result.panel.members] == [
        each.worker_so for each in before.panel.members
    ]
    return before.with_table(result.table) if same else result


def run_program(name: str, program: Path, stream: Stream) -> Stream:
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen([program], stdin=pipe, stdout=pipe, stderr=pipe)
    except OSError as error:
        raise UsageError(
            f"Cannot run the filter {program}: {error.strerror}.\n"
            "Check that its first line names an interpreter that is installed."
        ) from None
    assert process.stdout
    failures: list[BaseException] = []
    latest: list[Cohorts] = []

    def feed(into: IO[bytes]) -> None:
        try:
            with contextlib.suppress(BrokenPipeError), into:  # it may have read all that it wants
                for cohorts in stream:
                    latest[:] = [cohorts]
                    into.write(jsonl.encode(cohorts))
        except BaseException as error:
            failures.append(error)

    threads = [
        threading.Thread(target=feed, args=(process.stdin,), daemon=True),
        threading.Thread(target=_relay_messages, args=(process.stderr,), daemon=True),
    ]
    try:
        for thread in threads:
            thread.start()
        for result in jsonl.read(process.stdout, f"the output of {name}"):
            yield _with_known_targets(result, latest[0]) if latest else result
        status = process.wait()
        for thread in threads:
            thread.join()
    finally:
        process.kill()
        process.wait()
        process.stdout.close()
    if failures:
        raise failures[0]
    if status:
        ending = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
        raise UsageError(f"The filter {name} {ending}, so the result is not whole.\nTry {program} by itself.")


def _relay_messages(messages: IO[bytes]) -> None:
    """Mishegos's filters log themselves, which here would be said twice."""
    with messages, contextlib.suppress(OSError), open(2, "wb", buffering=0, closefd=False) as errors:
        errors.writelines(line for line in messages if not line.startswith(b"[+] pass: "))
