"""One worker's search, in this process and with a budget in runs."""

import shutil
from pathlib import Path

from winze.fuzz.events import Find, Seed, Task
from winze.fuzz.search import Search
from winze.run.runner import Runner
from winze.run.target import Target


def target(*command, **options):
    command = tuple(map(str, command))
    return Target(Path(shutil.which(command[0])), command, **options)


def is_crash(find):
    return find.folder == "crashes"


def search(target, runs, until=lambda find: False, seed=1, seeds=(b"hello\n",), tokens=()):
    """Return the finds, up to the first that meets `until`, and the mode."""
    finds = []
    task = Task(target, [Seed("seed", data) for data in seeds], 0, 1, seed, runs, tokens=list(tokens))
    with Runner(target) as runner:
        searcher = Search(task, runner, lambda report: isinstance(report, Find) and finds.append(report))
        searcher.run_seeds(lambda: False)
        judged = 0
        while runner.runs < runs and not any(map(until, finds[judged:])):
            judged = len(finds)
            searcher.step()
        return finds, runner.mode
