"""The options that choose which code gets probes, for every command that has them."""

import argparse


def add_code_options(parser: argparse.ArgumentParser, library_help: str) -> None:
    group = parser.add_argument_group(
        "code", "CODE is a library, a source file or folder/, a function, or a glob."
    )
    for flag, name, metavar, meaning in [
        ("--lib", "libraries", "NAME", library_help),
        ("--only", "only", "CODE", "put probes only here"),
        ("--ignore", "ignore", "CODE", "put no probes here"),
    ]:
        group.add_argument(
            flag, dest=name, metavar=metavar, action="append", default=[], help=f"{meaning}; may be repeated"
        )
