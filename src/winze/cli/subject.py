"""The program that a command runs stored inputs on: the one after `--`, or else their campaign's."""

import argparse
import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from winze.cli.fuzz_options import with_target_options
from winze.cli.oss_fuzz import companions
from winze.errors import MachineError, UsageError
from winze.files import whole_file
from winze.fuzz.campaign import MACHINE_FAULTS
from winze.fuzz.folder import CampaignFolder, campaign_around
from winze.fuzz.seeds import EXTENSION
from winze.run.program import find_fuzzable, find_program
from winze.run.target import Target

MAX_FILE_BYTES = 4 << 20  # all that one batch holds


def targets_for(args: argparse.Namespace, path: Path, extension: str | None = None) -> list[Target]:
    """A campaign's sanitized build comes first, since it has more to say."""
    folder = campaign_around(path)
    if args.command:
        if extension is None:
            extension = path.suffix if EXTENSION.fullmatch(path.suffix) else ""
        stored = folder.target() if folder else Target(Path(), (), extension)
        given = replace(stored, command=tuple(args.command))
        return [with_target_options(_located(given, given.command[0]), args)]
    if not folder:
        raise UsageError(
            f"{path} is not part of a campaign.\nName the program after --, as in: -- ./parser @@"
        )
    target = with_target_options(_stored_target(folder), args)
    return [*([target.built_as(find_program(str(other)))] if (other := folder.sanitized()) else []), target]


def _stored_target(folder: CampaignFolder) -> Target:
    """Its arguments may name files in the folder that it was started in."""
    target, home = folder.target(), folder.started_in()
    arguments = [
        os.path.join(home, word)
        if word and not os.path.exists(word) and os.path.isfile(home / word)
        else word
        for word in target.command[1:]
    ]
    return _located(replace(target, command=(target.command[0], *arguments)), str(target.program))


def _located(target: Target, name: str) -> Target:
    program, fork_server = find_fuzzable(name, as_fork_server=target.fork_server)
    companions(program)  # for what its options file tells the sanitizers
    return replace(target, program=program, fork_server=fork_server)


def read_input(path: Path) -> bytes:
    with explaining("read"), path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(
            f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB for one input.\nCut it first."
        )
    return data


def write_whole(path: Path, data: bytes) -> None:
    with explaining("write", path), whole_file(path) as file:
        file.write(data)


@contextlib.contextmanager
def explaining(verb: str, path: Path | None = None) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"Cannot {verb} {path or error.filename}: {error.strerror}."
        if error.errno in MACHINE_FAULTS:
            raise MachineError(f"{cause}\nMake room on that disk, and try again.") from None
        raise UsageError(f"{cause}\nCheck the path and its permissions.") from None
