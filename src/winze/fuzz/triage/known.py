"""The faults that a project has accepted: a file of ids, or what `winze crashes --json` printed."""

import codecs
import json
import re
from collections.abc import Iterable
from pathlib import Path

from winze.errors import UsageError

_ID = re.compile(r"([0-9a-f]{12})(-[0-9]+)?(?![\w-])", re.IGNORECASE)
_MAX_BYTES = 64 << 20


class Known:
    def __init__(self, path: Path | None) -> None:
        self.ids = set(_read_ids(path)) if path else set()

    def accepts(self, ids: Iterable[str]) -> bool:
        return not self.ids.isdisjoint(ids)


def _read_ids(path: Path) -> list[str]:
    advice = "--known takes a file with a fault's id at the start of each line, or `winze crashes --json`."
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_BYTES)
        is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if is_wide else "utf-8-sig", "replace")
        if text.lstrip().startswith("["):
            return [str(each) for fault in json.loads(text) for each in (fault["id"], *fault.get("ids", ()))]
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.\n{advice}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(f"{path} is not a list of faults.\n{advice}") from None
    ids = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if found := _ID.match(line):
            ids.append(found[0].lower())
        elif line and not line.startswith("#"):
            raise UsageError(f"{path}, line {number}: {line[:60]!r} does not start with an id.\n{advice}")
    return ids
