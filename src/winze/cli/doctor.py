"""`winze doctor`: what this machine supports, and what to install."""

import argparse

from winze.errors import MachineError

_LABELS = {"ok": "ok", "limited": "note", "broken": "FAIL"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command has no options."""


def run(args: argparse.Namespace) -> int:
    from winze.diff.decoders.catalog import examine_decoders
    from winze.run.checkup import examine_machine

    results = examine_machine() | examine_decoders()
    width = max(map(len, results))
    for subject, result in results.items():
        first, *advice = result.text.splitlines()
        print(f"{_LABELS[result.verdict]:4}  {subject:{width}}  {first}")
        for line in advice:
            print(f"{'':4}  {'':{width}}  {line}")
    if any(result.verdict == "broken" for result in results.values()):
        print("\nFix what is marked FAIL, then run: winze doctor")
        return MachineError.exit_status
    print("\nThis machine can fuzz. Next: winze fuzz -o out -- PROGRAM")
    return 0
