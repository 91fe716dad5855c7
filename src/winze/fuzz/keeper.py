"""Which of the workers' finds the campaign keeps. Each worker knows only what is new to itself."""

from collections.abc import Sequence

from winze.fuzz.campaign import Campaign
from winze.fuzz.events import BARGAIN, Find, Folder, Seed, digest
from winze.fuzz.folder import INPUT_FOLDERS, Saved


class Keeper:
    def __init__(self, campaign: Campaign, seeds: Sequence[Seed]) -> None:
        self.edges: set[int] = set()
        self.heard_seeds = False
        self.met_goal: Saved | None = None
        self.crash: Saved | None = None  # one that crashed in this session, whenever it was stored
        self._campaign = campaign
        self.seeds = list(seeds)  # and what has joined the queue since, for a worker that starts later
        self._features: dict[Folder, set[int]] = {folder: set() for folder in INPUT_FOLDERS}
        # A worker goes on mutating an input that was dropped here. Its children descend from its parent.
        self._stand_ins: dict[bytes, int | None] = {}

    def consider(self, find: Find, *, is_known: bool = False) -> Saved | None:
        """Store the find if it is worth keeping and not yet stored, and return it if so."""
        content = digest(find.data)
        seed = None if find.seed is None else self.seeds[find.seed]
        self.heard_seeds |= seed is not None
        parent = self._number_in_queue(find.parent)
        is_new = not find.features <= self._features[find.folder]
        has_new_edge = not find.edges <= self.edges
        self._features[find.folder] |= find.features
        if find.folder == "queue":
            self.edges |= find.edges

        # A stored input that now ends another way, as after a rebuild, is a find for its new folder.
        stored, fresh = self._campaign.holding(find.folder, content), None
        if stored is None and (
            is_new or find.operation == BARGAIN or find.meets_goal or (seed and not seed.stored_in)
        ):
            origin = seed.name if seed else None
            stored = fresh = self._campaign.save(find, parent=parent, origin=origin, cov=has_new_edge)
        if fresh and not seed and find.folder == "queue":
            self.seeds.append(Seed(fresh.path.name, find.data, "queue"))
        if stored is None:
            self._stand_ins[content] = parent
        if find.meets_goal:
            self.met_goal = self.met_goal or stored
        if (
            find.folder == "crashes" and find.signal and not is_known
        ):  # a stored one may have been fixed since
            self.crash = self.crash or stored
        return fresh

    def _number_in_queue(self, content: bytes | None) -> int | None:
        if content is None:
            return None
        saved = self._campaign.holding("queue", content)
        return saved.number if saved else self._stand_ins.get(content)
