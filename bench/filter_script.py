"""One filter as a script that parses JSON, the way Mishegos runs its passes. The name is its argument."""

import json
import sys

seen = set()


def statuses(cohort):
    return [output["status"]["name"] for output in cohort["outputs"]]


def dedupe(cohort):
    return cohort["input"] not in seen and not seen.add(cohort["input"])


def minimize_input(cohort):
    longest = max(output["ndecoded"] for output in cohort["outputs"])
    cohort["input"] = cohort["input"][: 2 * longest]
    return longest


def normalize(cohort):
    for output in cohort["outputs"]:
        output["result"] = "\n".join(" ".join(line.split()) for line in output["result"].splitlines())
        output["len"] = len(output["result"])
    return True


FILTERS = {
    "filter-all-failure": lambda cohort: set(statuses(cohort)) != {"failure"},
    "filter-all-success": lambda cohort: set(statuses(cohort)) != {"success"},
    "filter-any-failure": lambda cohort: "failure" not in statuses(cohort),
    "filter-ndecoded-different": lambda cohort: len({each["ndecoded"] for each in cohort["outputs"]}) == 1,
    "dedupe": dedupe,
    "minimize-input": minimize_input,
    "normalize": normalize,
}

if __name__ == "__main__":
    keeps, encode = FILTERS[sys.argv[1]], json.JSONEncoder(separators=(",", ":")).encode
    for line in sys.stdin:
        if keeps(cohort := json.loads(line)):
            # Only a filter that rewrites has to make JSON again.
            sys.stdout.write(encode(cohort) + "\n" if keeps in (minimize_input, normalize) else line)
