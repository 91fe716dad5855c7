"""Whether `winze diff` tells differences of meaning from those of spelling."""

import json
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.diffing import diff, groups_in
from bench.instructions import changed, instructions_in
from bench.markdown import table
from bench.settings import Settings

CASES = Path(__file__).parent.parent.parent / "tests" / "diff_cases"
CHANGES = 10_000


def measure(settings: Settings) -> str:
    with TemporaryDirectory() as scratch:
        rows = [known_passes(Path(scratch)), known_cases(Path(scratch)), *libraries(Path(scratch))]
    return table(["check", "result"], rows)


def through(name: str, source: Path, scratch: Path) -> list[dict]:
    diff("pass", name, source, "-o", result := scratch / "result.jsonl")
    return list(map(json.loads, result.read_text().splitlines()))


def decode(codes: list[str], folder: Path) -> Path:
    folder.with_suffix(".txt").write_text("\n".join(codes))
    diff("decoders", "-o", folder, "--hex", folder.with_suffix(".txt"))
    return folder


def known_passes(scratch: Path) -> list[str]:
    expected = json.loads((CASES / "cohorts.expected.json").read_text())
    results, right = expected["passes"] | expected["filters"], 0
    for name, result in results.items():
        inputs, rest = (
            [each["input"] for each in through(name, CASES / "cohorts.jsonl", scratch)],
            iter(result["inputs"]),
        )
        is_part = name == "same-size-different-decodings" and all(each in rest for each in inputs)
        right += is_part or inputs == result["inputs"]
    return ["passes and filters that keep the cohorts that Mishegos keeps", f"{right} of {len(results)}"]


def known_cases(scratch: Path) -> list[str]:
    _, *rows = (
        line.split("\t") for line in (CASES / "decoders.tsv").read_text().splitlines() if line[0] != "#"
    )
    groups = groups_in(decode([row[0] for row in rows], scratch / "cases"))
    kinds = {group["example"]: group["kind"] for group in groups if not group["vendor"]}
    right = sum(kinds.get(code, "none") == kind for code, *_, kind, _ in rows)
    return [
        "model-labelled instructions that get their kind of disagreement, or none",
        f"{right} of {len(rows)}",
    ]


def libraries(scratch: Path) -> list[list[str]]:
    codes, chance = [code.hex() for code in instructions_in("libc.so.6", "libm.so.6")], random.Random(1)
    groups = groups_in(decode(codes, scratch / "all"))
    count, names = (
        sum(group["count"] for group in groups),
        {n for group in groups for n in group["instructions"]},
    )
    sample = through("normalize", decode(chance.sample(codes, CHANGES), scratch / "sample"), scratch)
    (wrong := scratch / "wrong.jsonl").write_text(
        "\n".join(json.dumps(changed(each, chance)) for each in sample)
    )
    return [
        [
            f"disagreements on the {len(codes):,} instructions of libc and libm",
            f"{count:,} ({count / len(codes):.3%}), on {', '.join(sorted(names)) or 'none'}",
        ],
        [
            f"reported, of {CHANGES:,} of those with one register, number or mnemonic changed in one answer",
            f"{len(through('filter-same-effects', wrong, scratch)):,}",
        ],
    ]
