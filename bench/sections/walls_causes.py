"""Small programs with one known wall each: is it named rightly, and does a claimed fix pass it?"""

from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.cache import progress
from bench.markdown import table
from bench.settings import Settings
from tests.known_walls import BUILDS, SOURCES, KnownWall, build_known_wall

COLUMNS = ["builds", "right line and cause", "fixes claimed", "false claims"]


def measure(settings: Settings) -> str:
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    misses = []
    for source in SOURCES:
        progress(f"Walls of {source.name}")
        for build in BUILDS:
            with TemporaryDirectory() as folder:
                known = build_known_wall(source, Path(folder), *build)
                counts = judged(known, Path(folder, "kit"))
            for row in (known.cause, "all"):
                tallies[row].update(counts)
            misses += [f"{source.name} ({' '.join(build)})"] * (not counts["right line and cause"])
    causes = sorted(tallies, key=lambda cause: cause == "all")
    rows = [[cause, *(str(tallies[cause][column]) for column in COLUMNS)] for cause in causes]
    return (
        f"{len(SOURCES)} programs from gcc and clang at -O0 and -O2. Fixes are first guesses.\n\n"
        f"{table(['cause', *COLUMNS], rows)}\n\nNot named rightly: {', '.join(misses) or 'none'}."
    )


def judged(known: KnownWall, kit: Path) -> dict[str, int]:
    is_named, fix = known.judged(kit)
    figures = (True, is_named, fix, fix and not known.is_passed_by(fix))
    return {column: int(bool(figure)) for column, figure in zip(COLUMNS, figures, strict=True)}
