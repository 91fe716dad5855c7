"""What sharing one campaign costs two workers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from bench.campaign import CORES
from bench.fuzzers import WINZE, Plan
from bench.markdown import figure, table
from bench.settings import Settings
from bench.targets import DJPEG


def measure(settings: Settings) -> str:
    cores = CORES[-2:]
    if len(cores) < 2:
        return "Not measured: this needs two cores."
    shared = Plan(section="scaling/shared", target=DJPEG, seconds=settings.seconds, cores=cores)
    separate = [
        replace(shared, section="scaling/separate", seed=seed, cores=[core])
        for seed, core in enumerate(cores, start=1)
    ]
    together, apart = total_speed([shared]), total_speed(separate)
    row = [figure(together), figure(apart), figure(together / apart, "{:.1%}")]
    return f"Runs a second on djpeg, over {settings.seconds} s on two cores.\n\n" + table(
        ["`-j 2`", "two unconnected `-j 1`", "share"], [row]
    )


def total_speed(plans: list[Plan]) -> float:
    # A thread waits for each campaign, so that each is timed to its own end.
    with ThreadPoolExecutor(len(plans)) as waiters, ExitStack() as running:
        campaigns = [running.enter_context(WINZE.start(plan)) for plan in plans]
        return sum(waiters.map(WINZE.speed, campaigns))
