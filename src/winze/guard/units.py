"""The settings of a systemd unit (see systemd.syntax(7) and systemd.service(5))."""

import os
import re
import shlex
import shutil
from pathlib import Path

from winze.errors import UsageError

MAX_FILE_BYTES = 4 << 20
_FOLDERS = ("/etc/systemd/system", "/run/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")
_SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_COMMAND_SETTING = re.compile(r"Exec(Condition|Reload|(Start|Stop|Reload)(Pre|Post)?)")


def read_small(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large for a filter or a unit.")
    return content


def settings(content: bytes) -> list[tuple[str, str]]:
    lines = (line.strip() for line in content.decode("utf-8-sig", "surrogateescape").splitlines())
    text = "\n".join(line for line in lines if not line.startswith(("#", ";"))).replace("\\\n", " ")
    pairs = (line.partition("=") for line in text.split("\n"))
    return [(name.strip(), value.strip()) for name, equals, value in pairs if equals]


def programs_of(unit: str) -> list[str]:
    """Of every Exec line, in the unit and in its drop-ins. A bare name is looked for where systemd would."""
    installed = [] if os.path.exists(unit) or "/" in unit else [Path(folder, unit) for folder in _FOLDERS]
    path = next((each for each in installed if each.exists()), Path(unit))
    drop_ins = {
        each.name: each for place in [path, *installed[::-1]] for each in Path(f"{place}.d").glob("*.conf")
    }
    commands: dict[str, list[str]] = {}
    for file in [path, *(drop_ins[name] for name in sorted(drop_ins))]:
        for name, value in settings(read_small(file)):
            if _COMMAND_SETTING.fullmatch(name):
                commands[name] = [*commands.get(name, ()), *_programs_in(value, file)] if value else []
    programs = [program for some in commands.values() for program in some]
    if not programs:
        raise UsageError(f"{path} has no ExecStart line or other command. Give the service's unit file.")
    return list(dict.fromkeys(programs))


def _programs_in(line: str, file: Path) -> list[str]:
    try:
        words = shlex.split(line, posix=False)
        firsts = [
            shlex.split(word)[0] for before, word in zip([";", *words], words, strict=False) if before == ";"
        ]
    except ValueError:
        raise UsageError(f"A quote is not closed in {file}: {line}") from None
    names = [first.lstrip("@-:+!|") for first in firsts]
    for name in names:
        if "%" in name:
            raise UsageError(
                f"{file} names the program {name} by a specifier. Name the programs with --with."
            )
    return [name if "/" in name else shutil.which(name, path=_SEARCH_PATH) or name for name in names]
