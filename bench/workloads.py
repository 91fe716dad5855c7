"""Debian's own programs, each with a job to do on generated files."""

import json
import random
import shlex
import shutil
import wave
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from bench.cache import made_once, run_step
from bench.errors import BenchError

_JOBS = Path(__file__).parent / "jobs"


@dataclass(frozen=True)
class Workload:
    kind: str
    command: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.command[0]

    @property
    def program(self) -> Path:
        """Debian's, whatever else is on the PATH."""
        if found := shutil.which(self.name, path="/usr/bin:/usr/sbin"):
            return Path(found)
        raise BenchError(f"{self.name} is not installed. bench/run installs it.")

    @property
    def words(self) -> list[str]:
        return [str(self.program), *self.command[1:]]


def _listed(name: str) -> list[Workload]:
    """Each line of the file is a command, under a heading that says what kind of program it is."""
    workloads, kind = [], ""
    for line in filter(None, (_JOBS / name).read_text().splitlines()):
        if line.startswith("#"):
            kind = line.lstrip("# ")
        else:
            workloads.append(Workload(kind, tuple(shlex.split(line))))
    return workloads


VARIED, TIMED = _listed("varied.txt"), _listed("timed.txt")


@cache
def folder() -> Path:
    """Where the workloads run. They change nothing in it."""
    recipe = [path.read_text() for path in (Path(__file__), *sorted(_JOBS.glob("work.*")))]
    return made_once("workloads", recipe, _generate)


def _generate(folder: Path) -> None:
    shutil.copytree(_JOBS, folder, dirs_exist_ok=True)
    for stem, lines, pixels in (("small", 400, (160, 120)), ("large", 300_000, (6000, 4000))):
        _write_texts(folder / stem, lines)
        noise = np.random.default_rng(1).integers(0, 256, (pixels[1] // 6, pixels[0] // 6, 3), np.uint8)
        picture = Image.fromarray(noise).resize(pixels, Image.Resampling.BICUBIC)
        picture.save(folder / f"{stem}.jpg", quality=90, progressive=stem == "large")
        if stem == "small":
            for extension in ("png", "ppm", "gif", "tiff", "webp", "pdf", "jp2"):
                picture.save(folder / f"small.{extension}")
    with wave.open(str(folder / "small.wav"), "wb") as sound:
        sound.setparams((1, 2, 48000, 0, "NONE", ""))
        sound.writeframes((np.sin(np.arange(12000) ** 1.5 / 900) * 9000).astype("<i2").tobytes())
    for step in (
        "xz -k -1 large.txt",
        "zip small.zip small.txt",
        "tar cf small.tar small.txt small.json",
        "cc -g -O2 -c work.c",
        "sort -o sorted.txt small.txt",
        "clang -S -emit-llvm -Xclang -disable-O0-optnone work.c",
    ):
        run_step(folder, *step.split())


def _write_texts(stem: Path, lines: int) -> None:
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 9))) for _ in range(3000)]
    texts = [" ".join(chance.choices(words, k=chance.randint(3, 12))) for _ in range(lines)]
    items = "".join(
        f'<item id="{n}" by="{text[:2]}">{text} &amp; <b>x</b></item>\n' for n, text in enumerate(texts)
    )
    stem.with_suffix(".txt").write_text("".join(f"{text} {len(text)}\n" for text in texts))
    stem.with_suffix(".xml").write_text(f"<list>\n{items}</list>\n")
    stem.with_suffix(".json").write_text(
        json.dumps([{"id": n, "text": text} for n, text in enumerate(texts)])
    )
