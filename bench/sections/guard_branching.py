"""How many calls each model would have allowed next, on average over a real run."""

import shlex

from bench.markdown import ratio, table
from bench.sections.guard_alarms import outcome
from bench.settings import Settings

COMMANDS = (
    "djpeg -outfile out.ppm image.jpg",
    "cat image.ppm text",
    "gzip image.ppm",
    "tar cf tree.tar tree",
)
MODELS = ("stack", "callgraph", "digraph -k 3", "digraph", "set")


def measure(settings: Settings) -> str:
    rows = []
    for words in map(shlex.split, COMMANDS):
        runs = (outcome(words, ["--watch", "all", "--model", *model.split()]) for model in MODELS)
        means = [figures["branching"] for _, figures in runs]
        rows.append([words[0], *(f"{mean:.1f}" for mean in reversed(means)), ratio(means[0] / means[-1])])
    return table(["program", *(f"`{model}`" for model in reversed(MODELS)), "`stack` against `set`"], rows)
