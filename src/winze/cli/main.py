"""`winze`: choose the command, and turn its failures into a message and an exit status."""

import argparse
import importlib
import os
import signal
import sys

from winze import __version__
from winze.errors import WinzeError

# Each is a module of this package with `add_arguments(parser)` and `run(args)`, imported only when chosen.
COMMANDS = {
    "fuzz": "search for inputs that reach new code or crash a program",
    "status": "show a campaign's figures",
    "crashes": "list a campaign's distinct faults, each with its stack and smallest input",
    "replay": "run stored inputs again, and say how each ends",
    "shrink": "make an input as short as it can be, with the same fault",
    "distill": "reduce a corpus to the fewest inputs with the same coverage",
    "libfuzzer": "fuzz a harness with libFuzzer's flags, folders and exit statuses",
    "trace": "run a program once, and show which blocks it reached and where it stalled",
    "walls": "show what stops a corpus from reaching more code, and what to change",
    "diff": "find where decoders, or any programs, disagree",
    "guard": "stop a program that makes a system call which its code cannot make",
    "doctor": "check what this machine supports, and what to install",
}
_PURPOSE = "Fuzz native Linux programs as they are: no rebuild, no harness."


def main() -> int:
    _open_standard_streams()
    try:
        return _run(sys.argv[1:])
    except WinzeError as error:
        from winze.report.terminal import PROGRESS

        PROGRESS.say(f"winze: {error}")
        return error.exit_status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush would complain
        return 128 + signal.SIGPIPE


def _run(words: list[str]) -> int:
    name = _top_parser().parse_args(words[:1] or ["--help"]).command
    module = importlib.import_module(f"winze.cli.{name}")
    parser = command_parser(name, COMMANDS[name])
    module.add_arguments(parser)
    if getattr(module, "ENDS_WITH_COMMAND", False):  # argparse would mix it up with the other operands
        end = [*words, "--"].index("--")
        args = parser.parse_intermixed_args(words[1:end], argparse.Namespace(command=words[end + 1 :]))
    else:
        args = parser.parse_args(words[1:])
    status: int = module.run(args)
    if sys.stdout:
        sys.stdout.flush()
    return status


def command_parser(name: str, summary: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"winze {name}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def _top_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:11}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="winze",
        usage="winze [--version] COMMAND ...",
        description=f"{_PURPOSE}\n\ncommands:\n{listing}",
        epilog="Start with: winze fuzz -o out -- PROGRAM\nEach command has its own --help.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"winze {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    return parser


def _open_standard_streams() -> None:
    """If one was closed, the next file opened would take its number and receive the messages."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)


if __name__ == "__main__":
    sys.exit(main())
