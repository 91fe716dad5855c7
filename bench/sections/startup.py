"""How long a user waits for winze to begin."""

from collections.abc import Mapping, Sequence
from tempfile import TemporaryDirectory

from bench.campaign import CORES, Campaign
from bench.fuzzers import WINZE_COMMAND, warm_up
from bench.markdown import median_and_each, table
from bench.settings import Settings
from bench.targets import STOCK_DJPEG

REPEATS = 5
ONE_RUN = ("fuzz", "-j", "1", "-E", "1", "-o", "out", "--", str(STOCK_DJPEG))


def measure(settings: Settings) -> str:
    warm_up(STOCK_DJPEG)
    times = {
        "`winze --help`": [seconds_for("help", ["--help"]) for _ in range(REPEATS)],
        "one run of djpeg, warm": [seconds_for("warm", ONE_RUN) for _ in range(REPEATS)],
    }
    with TemporaryDirectory() as empty:
        no_caches = {"XDG_CACHE_HOME": f"{empty}/cache", "NUMBA_CACHE_DIR": f"{empty}/numba"}
        times["one run of djpeg, empty caches"] = [seconds_for("first", ONE_RUN, no_caches)]
    rows = [[title, *median_and_each(seconds, "{:.3f}")] for title, seconds in times.items()]
    return "Seconds from the command to its exit, with every core available.\n\n" + table(
        ["command", "median", "each time"], rows
    )


def seconds_for(name: str, arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> float:
    with Campaign(f"startup/{name}").running([WINZE_COMMAND, *arguments], CORES, environment) as campaign:
        campaign.finish()
    return campaign.seconds
