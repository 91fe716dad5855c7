"""The layout of a campaign's folder, and reading what it holds. `campaign.py` does the writing."""

import contextlib
import dataclasses
import fcntl
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from winze.errors import UsageError
from winze.fuzz.afl_files import name_fields
from winze.fuzz.events import Folder
from winze.fuzz.figures import Figures
from winze.run.target import Target

FORMAT = 1
DEFAULT_NAME = "default"
INPUT_FOLDERS: tuple[Folder, ...] = ("queue", "crashes", "hangs")


@dataclass(frozen=True)
class Saved:
    """A stored input, and how the target ended on it when it was found."""

    folder: Folder
    path: Path
    number: int
    parent: int | None  # a number in the queue
    seconds: float
    runs: int
    exit_status: int | None = None
    signal: int | None = None
    message: str = ""

    @property
    def is_seed(self) -> bool:
        return ",orig:" in self.path.name


class CampaignFolder:
    """`DIR/NAME`. It can be read at any time, since every file in it appears whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.marker = path / "winze.json"
        self.figures_file = path / "figures.json"
        self.finds_file = path / "finds.jsonl"

    def target(self) -> Target:
        """The target of the latest session. Its limits are not stored: they are each user's own choice."""
        try:
            marker = json.loads(self.marker.read_bytes())
            if marker["format"] > FORMAT:
                raise UsageError(
                    f"A newer winze made {self.path}: it has format {marker['format']}, and this one reads "
                    f"format {FORMAT}.\nUpgrade winze."
                )
            command = tuple(map(os.fspath, marker["command"]))
            return Target(
                Path(marker["program"]), command, str(marker["extension"]), int(marker["timeout_ms"])
            )
        except (ValueError, KeyError, TypeError):
            raise UsageError(
                f"{self.marker} is damaged.\nThe inputs are not affected. "
                f"Start a campaign from them: winze fuzz -i {self.path / 'queue'} -o NEW_DIR -- PROGRAM"
            ) from None

    def inputs(self) -> list[Saved]:
        """Queue, crashes and hangs, each in the order found."""
        endings = self._endings()
        found = []
        for folder in INPUT_FOLDERS:
            paths = (path for path in (self.path / folder).glob("id:[0-9]*") if path.is_file())
            listed = [_saved(folder, path, endings.get(f"{folder}/{path.name}", {})) for path in paths]
            found += sorted(listed, key=lambda saved: (saved.number, saved.path))
        return found

    def figures(self, inputs: list[Saved]) -> Figures:
        """The stored figures, corrected by the inputs, which are ahead of them after a kill."""
        figures = Figures()
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            stored = json.loads(self.figures_file.read_bytes())
            figures = Figures(
                **{
                    field.name: stored[field.name]
                    for field in dataclasses.fields(Figures)
                    if field.name in stored
                }
            )
        folders = [saved.folder for saved in inputs]
        figures.corpus, figures.crashes, figures.hangs = map(folders.count, INPUT_FOLDERS)
        figures.runs = max([figures.runs, *(saved.runs for saved in inputs)])
        figures.seconds = max([figures.seconds, *(saved.seconds for saved in inputs)])
        return figures

    def is_running(self) -> bool:
        fd = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(fd)
        return False

    def _endings(self) -> dict[str, dict[str, Any]]:
        endings = {}
        with contextlib.suppress(FileNotFoundError), self.finds_file.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, KeyError, TypeError):  # cut short by a full disk
                    record = json.loads(line)
                    endings[record["input"]] = {
                        key: record[key] for key in ("exit_status", "signal", "message")
                    }
        return endings


def find_campaign(path: Path) -> CampaignFolder:
    """Take `DIR/NAME`, or a `DIR` that holds `default` or only one campaign."""
    for candidate in map(CampaignFolder, (path, path / DEFAULT_NAME)):
        if candidate.marker.is_file():
            return candidate
    if not path.is_dir():
        raise UsageError(f"There is no folder {path}. Give the one that `winze fuzz -o` was given.")
    named = [
        folder for folder in map(CampaignFolder, sorted(path.iterdir())) if os.path.isfile(folder.marker)
    ]
    if not named:
        raise UsageError(f"{path} holds no winze campaign. Start one: winze fuzz -o DIR -- PROGRAM")
    if len(named) > 1:
        paths = ", ".join(str(folder.path) for folder in named)
        raise UsageError(f"{path} holds several campaigns. Name one of them: {paths}")
    return named[0]


def _saved(folder: Folder, path: Path, ending: dict[str, Any]) -> Saved:
    fields = name_fields(path.name)
    seconds = fields.get("time", 0) / 1000
    return Saved(folder, path, fields["id"], fields.get("src"), seconds, fields.get("execs", 0), **ending)
