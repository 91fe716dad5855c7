"""Share a worker's work between its activities: more for those that have lately found more."""

from collections.abc import Iterator
from enum import Enum, auto


class Activity(Enum):
    HAVOC = auto()
    CLIMB = auto()
    SOLVE_NEW_GROUND = auto()
    SOLVE_STRONG_LEAD = auto()
    SOLVE_WEAK_LEAD = auto()
    SOLVE_PHRASE = auto()
    SOLVE_VARIANT = auto()
    SOLVE_AGAIN = auto()
    SOLVE_TABLES = auto()
    QUOTE = auto()
    LIGHTEN = auto()
    CONFIRM_SLOW = auto()
    HUNT_HANGS = auto()

    @property
    def operation(self) -> str:
        """Its name in the names of saved inputs."""
        return "solve" if self.name.startswith("SOLVE") else "climb" if self is Activity.CLIMB else "havoc"


_USUAL_WEIGHTS = dict(zip(Activity, (144, 20, 48, 10, 8, 8, 4, 4, 3, 40, 3, 3, 1), strict=True))
_MAX_SWING = 4.0
_MIN_HALF_LIFE, _HALF_LIVES_PER_CAMPAIGN = 1_000_000_000, 8
_TRUST = 3.0  # an activity's record starts as this many finds at the general rate


class Budget:
    """Stride scheduling: each activity has a clock that runs slower the greater its weight."""

    def __init__(self) -> None:
        self._clocks = dict.fromkeys(Activity, 0.0)
        self._weights: dict[Activity, float] = dict(_USUAL_WEIGHTS)
        self._work, self._finds = dict.fromkeys(Activity, 0.0), dict.fromkeys(Activity, 0.0)
        self._total_work = self._reviewed_at = 0

    def most_due(self) -> Iterator[Activity]:
        """Go on only while the activities have nothing to do. Idle ones cannot save up."""
        idle: list[Activity] = []
        for activity in sorted(self._clocks, key=self._clocks.__getitem__):
            for each in idle:
                self._clocks[each] = self._clocks[activity]
            yield activity
            idle.append(activity)

    def charge(self, activity: Activity, work: int) -> None:
        self._clocks[activity] += work / self._weights[activity]
        self._work[activity] += work
        self._total_work += work
        half_life = max(_MIN_HALF_LIFE, self._total_work / _HALF_LIVES_PER_CAMPAIGN)
        if (elapsed := self._total_work - self._reviewed_at) > half_life / 8:
            self._review(0.5 ** (elapsed / half_life))

    def credit(self, activity: Activity, worth: float) -> None:
        self._finds[activity] += worth

    def _review(self, fading: float) -> None:
        self._reviewed_at = self._total_work
        rate = sum(self._finds.values()) / sum(self._work.values())
        for activity, usual in _USUAL_WEIGHTS.items():
            merit = (self._finds[activity] + _TRUST) / (self._work[activity] * rate + _TRUST)
            self._weights[activity] = usual * min(max(merit, 1 / _MAX_SWING), _MAX_SWING)
            self._finds[activity] *= fading
            self._work[activity] *= fading
