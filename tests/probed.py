"""Run a command once with one kind of probe in the program and all its libraries.

Usage: probed.py counters|compares|trace RESULT.json PROGRAM [ARG]...

The command keeps its streams. The result has its status, its seconds, and how many probes it passed.
"""

import json
import mmap
import os
import sys
from pathlib import Path

import numpy as np

from winze.binary.codemap import code_map
from winze.probes.choice import Choice
from winze.probes.plan import PLAN_HEADER, Probes, plan, plan_name, trace_plan
from winze.probes.selection import is_sanitizer_library, own_functions
from winze.probes.visits import VISITS
from winze.run.in_place import run_in_place, shared_path
from winze.run.program import find_program
from winze.run.protocol import pack

KINDS = ("counters", "compares", "trace")
RESULTS_BYTES = 1 << 36


class Everywhere:
    awaits_libraries = True

    def __init__(self, kind):
        self.kind, self.counts = kind, {}
        self.results = os.memfd_create("results")
        os.ftruncate(self.results, RESULTS_BYTES)
        self.memory, self.used = mmap.mmap(self.results, RESULTS_BYTES), mmap.PAGESIZE

    def placements(self, paths):
        return [self.placement(path) for path in paths]

    def placement(self, path):
        if is_sanitizer_library(path):
            return pack("placement")
        if self.kind == "trace":
            found = code_map(path)
            wanted, _ = own_functions(path, found, Choice())
            if not wanted.any():
                return pack("placement")
            image, visits = trace_plan(path, found, wanted)
            counts = np.frombuffer(self.memory, VISITS, len(visits), self.used)["count"]
            counts[:] = -1
        else:
            planned = plan(path, plan_name(path, Choice()), Choice())
            image = planned.image(Probes(self.kind))
            if not planned.facts.has_image:
                return pack("placement")
        header = np.fromfile(image, PLAN_HEADER, 1)[0]
        if self.kind != "trace":
            counts = np.frombuffer(
                self.memory, "<u4", planned.facts.counters, self.used + int(header["counters"])
            )
        self.counts[str(path)] = counts
        at, self.used = self.used, self.used + int(header["slots"])
        return pack("placement", plan=os.fsencode(image), results=shared_path(self.results), results_at=at)

    def tick(self):
        pass


def main(kind, result, *command):
    watcher = Everywhere(kind)
    ending = run_in_place(find_program(command[0]), command, watcher)
    passed = {
        path: int(counts.sum()) + len(counts) * (kind == "trace") for path, counts in watcher.counts.items()
    }
    Path(result).write_text(
        json.dumps({"status": ending.status, "seconds": ending.seconds, "passed": passed})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
