"""Runs a second over a whole campaign, against the fastest peer on the same target."""

from collections.abc import Mapping
from statistics import geometric_mean

from bench.fuzzers import WINZE, Fuzzer, Plan
from bench.markdown import figure, ratio, table
from bench.settings import Settings
from bench.targets import DJPEG, HARNESSES, Target


def measure(settings: Settings) -> str:
    rows = []
    harness_leads = []
    for target in filter(settings.wants, (DJPEG, *HARNESSES)):
        speeds = {
            fuzzer: speed(fuzzer, target, settings.seconds)
            for fuzzer in settings.fuzzers
            if fuzzer.accepts(target)
        }
        lead = lead_over_fastest_peer(speeds)
        if target.is_harness and lead:
            harness_leads.append(lead)
        title = f"{target.name} harness" if target.is_harness else target.name
        rows.append([title, *(figure(speeds.get(fuzzer)) for fuzzer in settings.fuzzers), ratio(lead)])
    if len(harness_leads) == len(HARNESSES):
        blanks = [""] * len(settings.fuzzers)
        rows.append(["harnesses, geometric mean", *blanks, ratio(geometric_mean(harness_leads))])
    heading = ["target", *(fuzzer.title for fuzzer in settings.fuzzers), "winze / fastest peer"]
    return (
        f"Runs a second: all runs of one {settings.seconds} s campaign on one core, divided by the time "
        "that the command took. AFL++ uses its fork server on djpeg and persistent mode on harnesses.\n\n"
        + table(heading, rows)
    )


def speed(fuzzer: Fuzzer, target: Target, seconds: int) -> float:
    with fuzzer.start(Plan(section="speed", target=target, seconds=seconds)) as campaign:
        return fuzzer.speed(campaign)


def lead_over_fastest_peer(speeds: Mapping[Fuzzer, float]) -> float | None:
    peers = [value for fuzzer, value in speeds.items() if fuzzer is not WINZE]
    return speeds[WINZE] / max(peers) if peers and WINZE in speeds else None
