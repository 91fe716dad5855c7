"""Runs until the crash behind a password, compared by strcmp or by a hand-written loop."""

import math
from statistics import median

from bench.fuzzers import CMPLOG, WINZE, Fuzzer, Plan
from bench.markdown import median_and_each, ratio, table
from bench.settings import Settings
from bench.targets import PASSWORDS, Target

MAX_RUNS = 1_000_000
UNTIL_NOT_MET = 1


def measure(settings: Settings) -> str:
    fuzzers = [fuzzer for fuzzer in (WINZE, CMPLOG) if fuzzer in settings.fuzzers]
    rows = []
    for target in PASSWORDS:
        runs = {
            fuzzer: [runs_to_crash(fuzzer, target, seed) for seed in settings.seeds] for fuzzer in fuzzers
        }
        ours, peers = (median(runs.get(fuzzer, [math.inf])) for fuzzer in (WINZE, CMPLOG))
        lead = peers / ours if max(ours, peers) < math.inf else None
        cells = [cell for fuzzer in fuzzers for cell in median_and_each(runs[fuzzer])]
        rows.append([target.name, *cells, ratio(lead)])
    columns = [title for fuzzer in fuzzers for title in (f"{fuzzer.title}, median", "each seed")]
    heading = ["compare", *columns, f"{CMPLOG.title} / winze"]
    return f"Runs until the crash behind a password, at most {MAX_RUNS:,}.\n\n" + table(heading, rows)


def runs_to_crash(fuzzer: Fuzzer, target: Target, seed: int) -> float:
    plan = Plan(section="magic", target=target, seed=seed, runs=MAX_RUNS, until_crash=True)
    with fuzzer.start(plan) as campaign:
        campaign.finish(accepted=(0, UNTIL_NOT_MET) if fuzzer is WINZE else (0,))
    crashes = [crash.runs for crash in campaign.saved("crashes")]
    if not crashes and fuzzer.runs(campaign) < MAX_RUNS:
        raise campaign.failure("ended early without a crash")
    return min((runs for runs in crashes if runs <= MAX_RUNS), default=math.inf)
