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
from winze.fuzz.afl_files import input_names, name_fields
from winze.fuzz.events import Folder
from winze.fuzz.figures import Figures
from winze.run.target import Target

FORMAT = 1
DEFAULT_NAME = "default"
STATEFUL = "stateful"  # holds crashes that need earlier runs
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
        self.faults_file = path / "faults.json"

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
                Path(marker["program"]),
                command,
                str(marker["extension"]),
                int(marker["timeout_ms"]),
                crash_status=marker.get("crash_status"),
                fork_server=bool(marker.get("fork_server")),
            )
        except (ValueError, KeyError, TypeError):
            raise UsageError(
                f"{self.marker} is damaged.\nThe inputs are not affected. "
                f"Start a campaign from them: winze fuzz -i {self.path / 'queue'} -o NEW_DIR -- PROGRAM"
            ) from None

    def sanitized(self) -> Path | None:
        """The build that the latest session's `--sanitized` named."""
        return self._marked_path("sanitized")

    def started_in(self) -> Path:
        return self._marked_path("started_in") or Path()

    def _marked_path(self, key: str) -> Path | None:
        value = json.loads(self.marker.read_bytes()).get(key)
        return Path(str(value)) if value else None

    def inputs(self) -> list[Saved]:
        """Queue, crashes and hangs, each in the order found."""
        endings = self._endings()
        return [saved for folder in INPUT_FOLDERS for saved in self._listed(folder, folder, endings)]

    def stateful(self) -> list[Saved]:
        return self._listed(STATEFUL, "crashes", {})

    def _listed(self, name: str, folder: Folder, endings: dict[str, dict[str, Any]]) -> list[Saved]:
        path = self.path / name
        return [_saved(folder, path, each, endings.get(f"{name}/{each}")) for each in input_names(path)]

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


def campaign_around(path: Path) -> CampaignFolder | None:
    """The campaign that a path is, or lies in."""
    near = (path, path / DEFAULT_NAME, *Path(os.path.abspath(path)).parents[:2])
    if found := next((each for each in map(CampaignFolder, near) if os.path.isfile(each.marker)), None):
        return found
    return find_campaign(path) if any(path.glob("*/winze.json")) else None


def _saved(folder: Folder, parent: Path, name: str, ending: dict[str, Any] | None) -> Saved:
    fields = name_fields(name)
    ending = ending or {"signal": fields.get("sig")}
    seconds = fields.get("time", 0) / 1000
    return Saved(
        folder, parent / name, fields["id"], fields.get("src"), seconds, fields.get("execs", 0), **ending
    )
