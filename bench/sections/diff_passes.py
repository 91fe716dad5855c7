"""Passes over a million cohorts beside a pipeline of scripts, and their memory over twenty million."""

import filecmp
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from bench.cache import CACHE, made_once
from bench.diffing import diff, on_one_core
from bench.errors import BenchError
from bench.markdown import ratio, table
from bench.settings import Settings
from winze.diff.cohorts import SUCCESS, Stream
from winze.diff.store import files

COHORTS, COPIES = 1_000_000, 20
STATUS, SAME_SIZE = "status-discrepancies", "same-size-different-decodings"
PIPELINES = {
    STATUS: ["filter-all-failure", "filter-all-success", "dedupe", "minimize-input", "normalize"],
    SAME_SIZE: ["filter-any-failure", "filter-ndecoded-different", "minimize-input", "normalize"],
}


def million() -> Path:
    """As Mishegos makes them by default: sliding candidates that at least one decoder accepts."""

    def make(folder: Path) -> None:
        with TemporaryDirectory(dir=folder) as out:
            diff(
                "decoders",
                "-o",
                out,
                "-j",
                1,
                "-s",
                1,
                "-E",
                3 * COHORTS,
                "--candidates",
                "sliding",
                "--keep",
                "all",
            )
            files.write(accepted(files.read(Path(out))), folder / "cohorts.parquet")
        files.write(files.read(folder / "cohorts.parquet"), folder / "cohorts.jsonl")

    return made_once("diff/million", COHORTS, make)


def accepted(stream: Stream) -> Stream:
    left = COHORTS
    for cohorts in stream:
        is_accepted = pl.any_horizontal(status == SUCCESS for status in cohorts.panel.columns("status"))
        yield (chosen := cohorts.with_table(cohorts.table.filter(is_accepted).head(left)))
        left -= len(chosen)
    if left:
        raise BenchError(f"The decoders accepted fewer than {COHORTS:,} candidates")


def pipeline_seconds(name: str, source: Path, destination: Path) -> float:
    script = Path(__file__).parent.parent / "filter_script.py"
    stages = " | ".join(shlex.join([sys.executable, str(script), each]) for each in PIPELINES[name])
    return on_one_core("bash", "-o", "pipefail", "-c", f'<"$0" {stages} >"$1"', source, destination).seconds


def measure(settings: Settings) -> str:
    folder, rows = million(), []
    with TemporaryDirectory(dir=CACHE) as scratch:
        theirs = Path(scratch, "theirs.jsonl")
        for name, formats in [(STATUS, ["jsonl", "parquet"]), (SAME_SIZE, ["parquet"])]:
            peer = pipeline_seconds(name, folder / "cohorts.jsonl", theirs)
            for kind in formats:
                ours = Path(scratch, f"ours.{kind}")
                seconds = min(
                    diff("pass", name, folder / f"cohorts.{kind}", "-o", ours).seconds for _ in range(2)
                )
                if kind == "jsonl" and not filecmp.cmp(ours, theirs, shallow=False):
                    raise BenchError(f"winze and the scripts give different results for {name}")
                rows.append([f"`{name}`", kind, f"{peer:.1f}", f"{seconds:.2f}", ratio(peer / seconds)])
    return table(["pass", "winze's format", "scripts, s", "winze, s", "faster by"], rows)


def measure_memory(settings: Settings) -> str:
    source = million() / "cohorts.parquet"

    def copies() -> Stream:
        """Every input is distinct, which is the worst case for `dedupe`."""
        number = 0
        for _ in range(COPIES):
            for cohorts in files.read(source):
                serial = pl.int_range(number, number := number + len(cohorts)).cast(pl.String).str.zfill(8)
                yield cohorts.with_table(cohorts.table.with_columns(pl.col("input").str.head(22) + serial))

    large = made_once(
        "diff/large", COPIES * COHORTS, lambda folder: files.write(copies(), folder / "in.parquet")
    )
    rows = []
    with TemporaryDirectory(dir=CACHE) as scratch:
        for name in (STATUS, "dedupe"):
            done = diff("pass", name, large / "in.parquet", "-o", Path(scratch, "out.parquet"))
            rows.append(
                [f"`{name}`", f"{COPIES * COHORTS:,}", f"{done.seconds:.0f}", f"{done.megabytes:,.0f}"]
            )
    return table(["pass", "cohorts", "seconds", "peak memory, MB"], rows)
