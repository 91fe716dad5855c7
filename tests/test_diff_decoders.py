import collections
import json
import platform
import random
import signal
import subprocess
import time

import pytest
from diffing import CASES, WINZE, diff, refusal, save

from bench.instructions import changed, instructions_in
from winze.diff.decoders.catalog import HOW_TO_GET, examine_decoders

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="targets run only on x86-64")

HEADING, *ROWS = (
    line.split("\t") for line in (CASES / "decoders.tsv").read_text().splitlines() if not line.startswith("#")
)
QUICK = ("--decoders", "capstone,iced,zydis", "-j", 1, "-s", 1)


def decode(folder, codes, *options):
    (listing := folder / "list.txt").write_text("\n".join(codes))
    done = diff("decoders", "-o", folder / "out", "--hex", listing, *options)
    assert done.status == 0, done.err
    return folder / "out"


def groups(folder):
    return diff("groups", folder, "--json").json


def test_all_six_decoders_are_here():
    assert {name: result.verdict for name, result in examine_decoders().items()} == dict.fromkeys(
        HOW_TO_GET, "ok"
    )


def test_known_cases_have_their_kinds(tmp_path):
    out = decode(tmp_path, [row[0] for row in ROWS])
    found = {group["example"]: group for group in groups(out)}
    assert {code: group["kind"] for code, group in found.items() if not group["vendor"]} == {
        code: kind for code, *_, kind, _ in ROWS if kind != "none"
    }
    assert {code for code, group in found.items() if group["vendor"]} == {"66e80f38ee9c", "f30f09"}
    assert [group["flow"] for group in found.values()] == [True] * 3 + [False] * 5
    for code, *cells in (row[:7] for row in ROWS if row[0] in found):
        assert found[code]["answers"] == dict(zip(HEADING[1:7], cells, strict=True))
    assert [each["input"] for each in diff("pass", "dedupe", out).lines] == [row[0] for row in ROWS]
    assert all(target["version"] for target in json.loads((out / "diff.json").read_text())["targets"])


def test_libc_is_agreed_and_any_change_to_it_is_not(tmp_path):
    counts = collections.Counter(instructions_in("libc.so.6", "libm.so.6"))
    out = decode(tmp_path, (code.hex() for code in counts))
    # Capstone gives this instruction sixteen bytes of memory in place of eight.
    assert {name for group in groups(out) for name in group["instructions"]} <= {"comisd", "vcomisd"}

    chance, sample = random.Random(1), tmp_path / "sample"
    sample.mkdir()
    out = decode(sample, (code.hex() for code in chance.sample(sorted(counts), 2000)))
    wrong = [changed(each, chance) for each in diff("pass", "dedupe", out).lines]
    assert diff("pass", "filter-same-effects", save(tmp_path / "wrong", wrong)).lines == wrong


def test_a_listed_example_loses_the_prefixes_that_do_not_matter(tmp_path):
    (group,) = groups(decode(tmp_path, ["2e67f1aabb", "0x64 0xF1  # int1", "", "90"]))
    assert (group["example"], group["count"]) == ("f1", 2)


def test_a_workers_crash_or_hang_is_its_answer(tmp_path, build, monkeypatch):
    monkeypatch.setenv("FORBIDDEN_FILE", str(tmp_path / "forbidden"))
    worker = build("mishegos_worker.c", "-shared", "-fPIC")
    codes = ["90", "cc", "c3", "f4", "f5", "f8", "f9", "9000", "cc0102"]
    out = decode(tmp_path, codes, "--decoders", "iced", "--worker", worker, "-t", 50)
    answers = [each["outputs"][1] for each in diff("pass", "dedupe", out).lines]
    assert [each["status"]["value"] for each in answers] == [1, 3, 1, 3, 3, 2, 2, 1, 3]
    assert (answers[0]["result"], answers[0]["worker_so"]) == ("nop", str(worker))
    crashes = {g["example"]: (g["answers"]["toy"], g["count"]) for g in groups(out) if g["kind"] == "crash"}
    assert crashes == {"cc": ("crash", 2), "f4": ("hang", 1), "f5": ("crash", 1)}
    assert not (tmp_path / "forbidden").exists()


def test_steering_finds_more_than_sliding_and_its_examples_are_real(tmp_path):
    for name in ("steered", "sliding"):
        assert (
            diff("decoders", "-o", tmp_path / name, "-E", 300_000, "--candidates", name, *QUICK).status == 0
        )
    found = groups(tmp_path / "steered")
    assert len(found) > 2 * len(groups(tmp_path / "sliding"))
    again = groups(decode(tmp_path, (group["example"] for group in found), *QUICK))
    assert sum(group["count"] for group in again) == len(found)


@pytest.mark.parametrize("name", ["sliding", "structured", "havoc"])
def test_a_seed_repeats_a_search_and_resuming_adds_to_it(name, tmp_path):
    def search(folder):
        diff("decoders", "-o", tmp_path / folder, "-E", 500, "--candidates", name, "--keep", "all", *QUICK)
        return [each["input"] for each in diff("pass", "normalize", tmp_path / folder).lines]

    first = search("a")
    assert len(first) == 500
    assert all(2 <= len(code) <= 30 for code in first)
    assert search("b") == first
    both = search("a")
    assert both[:500] == first != both[500:]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_search_leaves_whole_results(ending, tmp_path):
    command = [WINZE, "diff", "decoders", "-o", tmp_path, "-j", "2", "--candidates", "havoc", *QUICK[:2]]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while len(list(tmp_path.glob("*/*.parquet"))) < 4 and process.poll() is None:
                time.sleep(0.05)
            assert "Another search" in refusal("decoders", "-o", tmp_path, *QUICK)
        finally:
            process.send_signal(ending)
    assert process.returncode == (0 if ending == signal.SIGINT else -ending)
    assert groups(tmp_path)
    assert diff("pass", "default", tmp_path).lines


def test_bad_use_is_explained(tmp_path, plugin_host):
    def refused(*options):
        return refusal("decoders", "-o", tmp_path / "new", *options)

    for text, words in [
        ("90\nzz", "line 2"),
        ("909", "pairs of hex"),
        ("90" * 16, "16 bytes"),
        ("#", "no candidates"),
    ]:
        (tmp_path / "bad").write_text(text)
        assert words in refused("--hex", tmp_path / "bad")
    assert "no decoder called xed" in refused("--decoders", "xed,iced")
    assert "2 to 31" in refused("--decoders", "iced")
    assert "Cannot read the decoder" in refused("--worker", tmp_path / "missing.so")
    assert "worker_name" in refused("--worker", plugin_host.with_name("libplugin.so")).splitlines()[0]
    assert not (tmp_path / "new").exists()
    assert "Choose another -o" in refusal("decoders", "-o", decode(tmp_path, ["90"]), *QUICK)
