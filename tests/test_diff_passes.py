import copy
import hashlib
import io
import json
import random
import re
import subprocess

import polars as pl
import pytest
from diffing import CASES, COHORTS, WINZE, cohort, diff, output, refusal, save

from winze.diff.passes import builtin, run, seen
from winze.diff.passes.plan import plan
from winze.diff.store import jsonl
from winze.errors import UsageError

EXPECTED = json.loads((CASES / "cohorts.expected.json").read_text())
ALL = [json.loads(line) for line in COHORTS.read_text().splitlines()]
SAME_SIZE = "same-size-different-decodings"


def digest(cohorts):
    lines = (json.dumps(each, sort_keys=True, separators=(",", ":")) + "\n" for each in cohorts)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def inputs(cohorts):
    return [each["input"] for each in cohorts]


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    path = tmp_path_factory.mktemp("cohorts") / "all [1].parquet"
    assert diff("pass", "filter-ghidra-lock", "-o", path, COHORTS).status == 0
    return path


@pytest.mark.parametrize("name", sorted({*EXPECTED["passes"], *EXPECTED["filters"]} - {SAME_SIZE}))
def test_each_pass_and_filter_gives_what_mishegos_gives(name, parquet):
    expected = (EXPECTED["passes"] | EXPECTED["filters"])[name]
    for source in (COHORTS, parquet):
        result = diff("pass", name, source).lines
        assert inputs(result) == expected["inputs"]
        assert digest(result) == expected["sha256"] if "sha256" in expected else all(c in ALL for c in result)


def test_same_effects_leaves_a_subsequence(tmp_path):
    expected = EXPECTED["passes"][SAME_SIZE]
    (passes := tmp_path / "passes.yml").write_text(f"old: {expected['filters_run']}")
    without = diff("pass", "old", COHORTS, "--passes", passes).lines
    assert digest(without) == expected["sha256"]
    result, rest = diff("pass", SAME_SIZE, COHORTS).lines, iter(without)
    assert all(each in rest for each in result)
    assert 0 < len(result) < len(without) / 2


def test_each_filter_logs_its_count():
    done = diff("pass", "status-discrepancies", COHORTS)
    counts = dict(re.findall(r"^\[\+\] pass: (\S+) done: (\d+) filtered$", done.err, re.MULTILINE))
    assert list(counts) == re.findall(r"^\[\+\] pass: (\S+)$", done.err, re.MULTILINE)
    assert counts.keys() == set(EXPECTED["passes"]["status-discrepancies"]["filters_run"])
    assert counts["filter-all-success"] == "149"
    assert sum(map(int, counts.values())) == 400 - len(done.lines)


def test_planning_and_piece_sizes_never_change_the_result():
    chance, reordered = random.Random(1), 0
    sample = copy.deepcopy(chance.choices(ALL[:60], k=150))
    for each in sample:  # equal inputs with other answers, and texts that normalizing makes match a filter
        each["input"] = chance.choice(ALL[:60])["input"]
        each["outputs"][5]["result"] = chance.choice([" LOCK\n", *[each["outputs"][5]["result"]] * 5])
    (whole,) = jsonl.read(io.BytesIO("\n".join(map(json.dumps, sample)).encode()), "sample")
    halves = [whole.with_table(part) for part in whole.table.iter_slices(80)]
    order_matters = ["dedupe", "normalize", "minimize-input", "filter-ghidra-lock"]
    for _ in range(60):
        names = [*chance.sample(sorted(builtin.FILTERS), 2), *chance.sample(order_matters, 3)]
        listed = [builtin.FILTERS[name] for name in dict.fromkeys(chance.sample(names, len(names)))]
        reordered += plan(listed) != listed
        one_by_one = [whole]
        for each in listed:
            one_by_one = list(run.run([each], iter(one_by_one), len))
        planned = run.run(plan(listed), iter(halves), len)
        assert b"".join(map(jsonl.encode, planned)) == b"".join(map(jsonl.encode, one_by_one)), names
    assert reordered > 20


def test_explain_shows_the_cheap_filter_first(tmp_path):
    (passes := tmp_path / "passes.yml").write_text(
        "p: [normalize, filter-any-failure, dedupe, filter-all-success]"
    )
    order = re.findall(r"\d\. (\S+):", diff("pass", "p", "--passes", passes, "--explain").out)
    assert order == ["filter-any-failure", "dedupe", "filter-all-success", "normalize"]


def test_dedupe_remembers_across_many_pieces(monkeypatch):
    monkeypatch.setattr(seen, "_LARGEST_MERGE", 300)
    chance, hashes, known = random.Random(2), seen.Seen(), set()
    for _ in range(40):
        piece = [str(chance.randrange(2000)) for _ in range(chance.randrange(90))]
        expected = [each not in known and not known.add(each) for each in piece]
        assert hashes.add(pl.Series(piece, dtype=pl.String)).to_list() == expected


def test_normalize_follows_the_rule_for_any_whitespace(tmp_path):
    chance = random.Random(3)
    texts = ["".join(chance.choices(' \t\n\n\r\v\fa\xa0é"\\', k=chance.randrange(9))) for _ in range(500)]
    result = diff("pass", "normalize", save(tmp_path / "in", (cohort("90", text) for text in texts))).lines
    for text, each in zip(texts, result, strict=True):
        lines = text.encode().removesuffix(b"\n").split(b"\n")
        wanted = b"\n".join(b" ".join(line.split()) for line in lines).decode()
        assert (each["outputs"][0]["result"], each["outputs"][0]["len"]) == (wanted, len(wanted))


def test_irregular_cohorts_come_out_whole(tmp_path):
    extra = cohort("9090", " a  b", "c") | {"note": [1, {"x": None}]}
    extra["outputs"][0] |= {"ndecoded": 1, "cost": 1.5}
    extra["outputs"][1] |= {"ndecoded": 1, "result": None, "len": 7}
    bare = cohort("91", "d ", "e")
    del bare["nworkers"], bare["outputs"][0]["workerno"], bare["outputs"][1]["result"]
    odd = cohort("92", "f", "g")
    odd["outputs"][0] |= {"len": 99, "workerno": 12345}
    source = save(tmp_path / "in", [extra, bare, odd])
    assert diff("pass", "dedupe", source, "-o", tmp_path / "out.parquet").status == 0
    assert diff("pass", "dedupe", tmp_path / "out.parquet").lines == [extra, bare, odd]

    (passes := tmp_path / "passes.yml").write_text("p: [minimize-input, normalize]")
    result = diff("pass", "p", tmp_path / "out.parquet", "--passes", passes).lines
    extra["input"] = "90"
    for each, text in [(extra, "a b"), (bare, "d"), (odd, "f")]:
        each["outputs"][0] |= {"result": text, "len": len(text)}
    assert result == [extra, bare, odd]


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("filter-all-failure", ["01", "02", "03"]),
        ("filter-any-failure", ["00", "02", "03"]),
        ("filter-all-success", ["01", "02"]),
        ("filter-ndecoded-same", ["02"]),
        ("filter-ndecoded-different", ["00", "01", "03"]),
        ("filter-incomparable", ["03"]),
        ("find-size-discrepancies", ["00", "01"]),
        ("filter-same-effects", ["00", "01", "02"]),
        ("normalize", ["00", "01", "02", "03"]),
    ],
)
def test_other_statuses_and_changing_targets(name, kept, tmp_path):
    cohorts = [
        cohort("00"),
        cohort("01") | {"nworkers": 2, "outputs": [output(2, 0, "", "a"), output(4, 0, "", "b")]},
        cohort("02") | {"nworkers": 2, "outputs": [output(1, 1, "nop", "b"), output(3, 0, "", "a")]},
        cohort("03", "nop", "NOP", "nop"),
    ]
    assert inputs(diff("pass", name, save(tmp_path / "in", cohorts)).lines) == kept


def test_one_differs_wants_a_single_dissenter(tmp_path):
    rows = [
        ("nop", "nop", "hlt"),
        (None, "nop", "NOP"),
        ("nop", None, None),
        ("nop", "hlt", None),
        ("nop",) * 3,
    ]
    cohorts = [cohort(f"9{at}", *texts) for at, texts in enumerate(rows)]
    assert inputs(diff("pass", "one-differs", save(tmp_path / "in", cohorts)).lines) == ["90", "91", "92"]


@pytest.mark.parametrize("style", [{"separators": (",", ":")}, {"sort_keys": True, "ensure_ascii": False}])
def test_the_stencil_reads_what_the_parser_reads(style, monkeypatch):
    def reading(data, piece_bytes):
        monkeypatch.setattr(jsonl, "_PIECE_BYTES", piece_bytes)
        try:
            return [
                json.loads(line)
                for each in jsonl.read(io.BytesIO(data), "")
                for line in jsonl.encode(each).splitlines()
            ]
        except UsageError as error:
            return str(error)

    chance, cohorts = random.Random(4), copy.deepcopy(ALL[:4])
    cohorts[1]["outputs"][0] |= {"result": 'a"b\\/\n', "workerno": -5}
    cohorts[3]["outputs"][1] |= {"result": "é"}
    clean = "".join(json.dumps(each, **style) + "\r\n" for each in cohorts).encode()
    assert reading(clean, len(clean)) == cohorts
    assert len(jsonl._stencil_of(clean).read(clean)[0]) >= 3
    for _ in range(200):
        at = chance.randrange(len(clean))
        data = (
            clean[:at]
            + bytes(chance.choices(b'019-"\\ a\n\xff', k=chance.randrange(2)))
            + clean[at + chance.randrange(2) :]
        )
        assert reading(data, len(data)) == reading(data, 1 << 20), data


def test_files_as_people_save_them(tmp_path):
    lines = COHORTS.read_bytes().splitlines()[:20]
    (source := tmp_path / "in.jsonl").write_bytes(b"\xef\xbb\xbf" + b" \r\n\r\n".join(lines))
    (passes := tmp_path / "passes.yml").write_bytes(
        b"\xef\xbb\xbf---\r\n# mine\r\n2024:\r\n- dedupe\r\n\r\nnone:\r\n"
    )
    assert diff("pass", "2024", source, "--passes", passes).lines == ALL[:20]
    assert diff("pass", "none", source, "--passes", passes).lines == ALL[:20]


@pytest.mark.parametrize(
    "line",
    [
        b"{",
        b"[]",
        b'{"input": "90"}',
        b'{"input": 1, "outputs": []}',
        b"\xff",
        b"[" * 9999,
        b'{"input":"\xff"}',
    ],
)
def test_a_malformed_line_is_named_and_the_old_output_stays(line, tmp_path, monkeypatch):
    monkeypatch.setattr(jsonl, "_PIECE_BYTES", 100_000)
    (source := tmp_path / "in").write_bytes(COHORTS.read_bytes() + b"\n" + line + b"\n")
    for name in ("out.jsonl", "out.parquet"):
        (tmp_path / name).write_text("old")
        assert "line 402" in refusal("pass", "dedupe", source, "-o", tmp_path / name)
        assert (tmp_path / name).read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("q: []", "no pass or filter called p"),
        ("p: [dedup]", "Did you mean dedupe?"),
        ("p: [q]\nq: [p]", "p -> q -> p"),
        (
            "p: [{name: a, run: /bin/cat, needs: [b]}, {name: b, run: /bin/cat, not_before: [a]}]",
            "a -> b -> a",
        ),
        ("p: [{run: /bin/cat, needs: [nothing]}]", "depends on nothing"),
        ("p: [{run: /bin/cat, reeds: [input]}]", "reeds"),
        ("p: [dedupe]\np: [normalize]", "line 2: p is given twice"),
        ("p:\n\t- dedupe", "line 2"),
        ("- p", "each pass's name"),
        ("p: [./passes.yml]", "not an executable"),
        ("p: [/bin/false]", "exited with status 1"),
        ("p: ['missing.py:keep']", "Cannot load"),
        ("p: ['math:sqrt']", "failed on the input 0b2c"),
    ],
)
def test_bad_passes_are_explained(text, words, tmp_path):
    (passes := tmp_path / "passes.yml").write_text(text)
    assert words in refusal("pass", "p", COHORTS, "--passes", passes)


def test_bad_files_are_explained(tmp_path, parquet):
    assert "needs the answers of" in refusal(
        "pass", "destroy-capstone", save(tmp_path / "in", [cohort("90", "a")])
    )
    assert "is an input" in refusal("pass", "dedupe", parquet, "-o", parquet)
    assert "Cannot read" in refusal("pass", "dedupe", tmp_path / "missing")
    assert "holds no cohorts" in refusal("groups", tmp_path)
    assert "Cannot write" in refusal("pass", "dedupe", parquet, "-o", tmp_path / "no" / "out")
    (tmp_path / "cut").write_bytes(parquet.read_bytes()[:-100])
    assert "as cohorts" in refusal("pass", "dedupe", tmp_path / "cut")
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "newer", metadata={"winze.cohorts": '{"format": 2}'})
    assert "newer winze" in refusal("pass", "dedupe", tmp_path / "newer")
    mixed = save(tmp_path / "mixed", [cohort("90", "a"), cohort("91", "a", "b")])
    assert "one list of targets" in refusal("pass", "dedupe", mixed, "-o", tmp_path / "out.parquet")


def test_users_filters_join_a_pass(tmp_path):
    """One is laid out as in Mishegos, and runs only after what it needs."""
    (folder := tmp_path / "pass" / "any").mkdir(parents=True)
    (folder / "spec.yml").write_text("name: first-ten\ndesc: ten\nrun: ten\nnot_before:\n  - own.py:short\n")
    (folder / "ten").write_text(
        "#!/bin/sh\necho '[+] pass: first-ten' >&2\necho hello >&2\nexec head -n 10\n"
    )
    (folder / "ten").chmod(0o755)
    (tmp_path / "own.py").write_text(
        "def short(cohort):\n    print('noise')\n    return len(cohort['input']) < 20\n"
        "def mark(cohort):\n    return cohort | {'mark': 1}\n"
    )
    (passes := tmp_path / "passes.yml").write_text("p: [first-ten, 'own.py:short', {run: 'own.py:mark'}]")
    done = diff("pass", "p", COHORTS, "--passes", passes)
    assert done.lines == [each | {"mark": 1} for each in ALL if len(each["input"]) < 20][:10]
    assert done.err.count("[+] pass: first-ten\n") == done.err.count("hello") == 1


def test_a_pipe_works_both_ways(parquet):
    for source in (COHORTS, parquet):
        done = subprocess.run(
            [WINZE, "diff", "pass", "dedupe"], input=source.read_bytes(), capture_output=True
        )
        assert inputs(map(json.loads, done.stdout.splitlines())) == EXPECTED["passes"]["dedupe"]["inputs"]


def test_the_first_stored_format_still_opens():
    assert diff("pass", "dedupe", CASES / "format-1.parquet").lines == ALL[:5]
