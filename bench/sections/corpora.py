"""Work on stored inputs: distilling and shrinking beside AFL++'s tools, and starting from a huge corpus."""

import io
import random
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from bench import builds
from bench.cache import made_once
from bench.campaign import FUZZING_CORE, Campaign
from bench.fuzzers import WINZE_COMMAND, warm_up
from bench.markdown import figure, ratio, table
from bench.settings import Settings
from bench.targets import STOCK_DJPEG

DISTILLED, MANY = 10_000, 100_000
SHRUNK_BYTES = (1_000, 10_000, 100_000)
AFL_ENVIRONMENT = {"AFL_ALLOW_TMP": "1", "AFL_QUIET": "1"}


def timed(name: str, *command: object) -> Campaign:
    with Campaign(name).running(command, [FUZZING_CORE], AFL_ENVIRONMENT) as campaign:
        campaign.finish()
    return campaign


def damaged_images(count: int) -> Iterator[bytes]:
    """Small JPEGs of many kinds, with a few bytes changed. Their sizes are left alone, so none is slow."""
    chance, originals = random.Random(1), []
    for mode in ("L", "RGB", "CMYK"):
        for subsampling in range(3):
            for progressive in (False, True):
                image = Image.frombytes(mode, (16, 16), chance.randbytes(256 * len(mode)))
                image.save(file := io.BytesIO(), "JPEG", subsampling=subsampling, progressive=progressive)
                originals.append(file.getvalue())
    for _ in range(count):
        original = chance.choice(originals)
        data = bytearray(original)
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        size = original.index(b"\x08\x00\x10\x00\x10")
        data[size : size + 5] = original[size : size + 5]
        yield bytes(data)


def corpus(count: int) -> Path:
    def fill(folder: Path) -> None:
        (folder / "inputs").mkdir()
        for number, data in enumerate(damaged_images(count)):
            (folder / f"inputs/{number}").write_bytes(data)

    return made_once(f"corpora/{count}", count, fill) / "inputs"


def measure_distill(settings: Settings) -> str:
    program, inputs = builds.djpeg(builds.AFL), corpus(DISTILLED)
    warm_up(program)
    options = ("-i", inputs, "-o", "out", "-t", 1000, "--", program)
    ours, theirs = (
        timed("distill/winze", WINZE_COMMAND, "distill", *options),
        timed("distill/afl", "afl-cmin", *options),
    )
    rows = [["the corpus", "-", figure(DISTILLED), figure(edges(program, inputs))]]
    for title, each in (("`winze distill`", ours), ("`afl-cmin`", theirs)):
        files = len(list(each.output.iterdir()))
        rows.append([title, f"{each.seconds:.2f}", figure(files), figure(edges(program, each.output))])
    return (
        "Damaged JPEGs on AFL++'s build of djpeg, which both tools get. `afl-showmap -C` counts the edges. "
        f"winze is {ratio(theirs.seconds / ours.seconds)} as fast.\n\n"
        + table(["", "seconds", "files", "edges"], rows)
    )


def edges(program: Path, folder: Path) -> int:
    shown = timed(
        "distill/judge", "afl-showmap", "-C", "-e", "-i", folder, "-o", "map", "-t", 1000, "--", program
    )
    return len((shown.folder / "map").read_text().splitlines())


def records(size: int) -> bytes:
    chance, parts = random.Random(size), []
    for rare in (1, 2, 3):
        while sum(map(len, parts)) < size * rare // 3:
            length = chance.randrange(40)
            parts.append(bytes([chance.randrange(4, 256), length]) + chance.randbytes(length))
        parts.append(bytes([rare, 20]) + b"#" + chance.randbytes(19))
    return b"".join(parts)


def measure_shrink(settings: Settings) -> str:
    program = builds.build_program(builds.AFL, "records", builds.HARNESSES / "records.c", ())
    rows = []
    for size in (10, *SHRUNK_BYTES):
        (file := Campaign("shrink/input").folder / "input").write_bytes(records(size))
        options: Sequence[object] = ("-i", file, "-o", "out", "--", program)
        ours = timed("shrink/winze", WINZE_COMMAND, "shrink", *options)
        if size in SHRUNK_BYTES:  # the first only fills winze's caches
            both = ours, timed("shrink/afl", "afl-tmin", *options)
            cells = [
                cell for each in both for cell in (f"{each.seconds:.2f}", figure(each.output.stat().st_size))
            ]
            rows.append([figure(file.stat().st_size), *cells, ratio(both[1].seconds / ours.seconds)])
    heading = ["bytes", "`winze shrink`, seconds", "bytes left", "`afl-tmin`, seconds", "bytes left", "speed"]
    return "Crashing inputs of a reader of length-prefixed records.\n\n" + table(heading, rows)


def measure_start(settings: Settings) -> str:
    warm_up(STOCK_DJPEG)
    inputs, search = corpus(MANY), ("-j", 1, "-E", 1, "--", STOCK_DJPEG)
    started = timed("many/start", WINZE_COMMAND, "fuzz", "-i", inputs, "-o", "out", *search)
    queue = started.output / "default/queue"
    for number, file in enumerate(inputs.iterdir(), len(list(queue.iterdir()))):
        (queue / f"id:{number:06},src:000000,time:1,execs:1,op:havoc").hardlink_to(file)
    subprocess.run(["sync", "-f", queue], check=True)
    resumed = timed("many/resume", WINZE_COMMAND, "fuzz", "-o", started.output, *search)
    rows = [["as seeds", f"{started.seconds:.1f}"], ["in the queue, resuming", f"{resumed.seconds:.1f}"]]
    return f"`winze fuzz -E 1` on djpeg, to its exit.\n\n{table([f'{MANY:,} JPEGs', 'seconds'], rows)}"
