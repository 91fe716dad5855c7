import platform
import subprocess
from pathlib import Path

import pytest
from diffing import WINZE, diff, refusal

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="targets run only on x86-64")

WINZE_CC = WINZE.with_name("winze-cc")
JSON_HARNESS = Path(__file__).parent.parent / "bench" / "harnesses" / "json.c"


def search(folder, cohorts, *words):
    done = diff("programs", "-o", folder, "-j", 1, "-s", 1, "-E", cohorts, *words)
    assert done.status == 0, done.err
    return {bytes.fromhex(group["example"]): group for group in diff("groups", folder, "--json").json}


def test_silent_programs_show_each_planted_difference(tmp_path, build):
    strict, lax = build("list_parser.c"), build("list_parser.c", "-DSIGNS", "-DCOMMAS", "-DFRAGILE")
    found = search(tmp_path, 100_000, f"{strict} @@", lax)
    assert {data: group["kind"] for data, group in found.items()} == {
        b"[[": "crash",
        b"[+0]": "validity",
        b"[0,]": "validity",
    }
    assert found[b"[0,]"]["answers"] == {strict.name: "reject, exit 1", lax.name: "accept"}
    assert found[b"[["]["answers"][lax.name] == "crash, SIGABRT"
    assert "[0,]" in diff("table", tmp_path).out

    exported = tmp_path / "cohorts.jsonl"
    assert diff("pass", "dedupe", tmp_path, "-o", exported).status == 0
    assert {group["example"] for group in diff("groups", exported, "--json").json} == {d.hex() for d in found}


def test_output_counts_only_when_asked(tmp_path, build):
    program = build("list_parser.c")
    harness = build("list_parser.c", "-DSEVENS", "-DHARNESS", "-fsanitize=fuzzer", compiler=WINZE_CC)
    assert not search(tmp_path / "status", 30_000, program, harness)
    (group,) = search(tmp_path / "output", 30_000, "--compare", "output", program, harness).values()
    assert (group["kind"], bytes.fromhex(group["example"])) == ("output", b"[7]")
    assert list(group["answers"].values()) == ["accept, 7\n", "accept, 8\n"]


def test_three_json_libraries_differ_in_several_ways(tmp_path, build):
    libraries = {"JANSSON": "jansson", "JSON_C": "json-c", "YAJL": "yajl"}
    harnesses = [
        build(JSON_HARNESS, "-fsanitize=fuzzer", f"-D{flag}", f"-l{name}", compiler=WINZE_CC)
        for flag, name in libraries.items()
    ]
    found = search(tmp_path, 20_000, *harnesses)
    assert len(found) >= 5
    for data, group in found.items():
        for harness in harnesses:
            complaint = subprocess.run([harness], input=data, capture_output=True).stderr
            assert group["answers"][harness.name].startswith("reject" if complaint else "accept")


def test_bad_commands_are_explained(tmp_path):
    for commands, words in [
        (["cat"], "2 to 31"),
        (["cat", "no-such-program"], "not found"),
        (["cat", "cat 'a"], "quotes"),
        (["cat", "@@", "cat"], "names no program"),
        (["cat", "cat @@ > out"], "no shell"),
    ]:
        assert words in refusal("programs", "-o", tmp_path / "out", *commands)
    assert not (tmp_path / "out").exists()
