"""Debian's source packages, fetched through a private copy of the machine's apt configuration."""

import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from bench.cache import made_once, run_step
from bench.errors import BenchError

PACKAGES = ("libjpeg-turbo", "libpng1.6", "libxml2")

# The machine's hooks act on its own package cache, so a private update must not run them.
PRIVATE_CONFIGURATION = """\
Dir::Etc::sourcelist "/dev/null";
Dir::Etc::sourceparts "{folder}/parts";
Dir::State::lists "{folder}/lists";
Dir::Cache "{folder}/cache";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def source_tree(package: str) -> Path:
    """Return the package's source, with Debian's patches applied."""
    folder = made_once("sources", PACKAGES, fetch)
    return next(path for path in folder.glob(f"{package}-*") if path.is_dir())


def source_version(package: str) -> str:
    changelog = (source_tree(package) / "debian/changelog").read_text(errors="replace")
    return changelog.split(maxsplit=2)[1].strip("()")


def fetch(folder: Path) -> None:
    for name in ("parts", "lists/partial", "cache"):
        (folder / name).mkdir(parents=True)
    for number, path in enumerate(machine_source_lists()):
        (folder / f"parts/{number}{path.suffix}").write_text(as_source_list(path))
    configuration = folder / "apt.conf"
    configuration.write_text(PRIVATE_CONFIGURATION.format(folder=folder))
    # Other vendors' repositories often carry no source. What matters is whether the next step works.
    with suppress(BenchError):
        run_step(folder, "apt-get", "-c", configuration, "update")
    run_step(folder, "apt-get", "-c", configuration, "source", "--only-source", *PACKAGES)


def machine_source_lists() -> list[Path]:
    query = ["apt-config", "shell", "MAIN", "Dir::Etc::sourcelist/f", "PARTS", "Dir::Etc::sourceparts/d"]
    places = dict(word.split("=", 1) for word in shlex.split(subprocess.check_output(query, text=True)))
    candidates = [Path(places["MAIN"]), *sorted(Path(places["PARTS"]).glob("*"))]
    return [path for path in candidates if path.suffix in (".list", ".sources") and path.is_file()]


def as_source_list(path: Path) -> str:
    """Turn each entry for binaries into one for sources, keeping its signing key and other options."""
    text = path.read_text()
    if path.suffix == ".sources":
        return re.sub(r"(?im)^Types:.*$", "Types: deb-src", text)
    return "".join(f"deb-src {entry}\n" for entry in re.findall(r"(?m)^[ \t]*deb[ \t]+(.*)$", text))
