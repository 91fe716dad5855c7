import os
from pathlib import Path

import pytest

from winze.errors import UsageError
from winze.fuzz.seeds import load_seeds
from winze.run.target import MAX_INPUT_BYTES


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def contents(loaded):
    return [seed.data for seed in loaded.seeds]


def test_one_file(tmp_path):
    loaded = load_seeds(lay_out(tmp_path, {"a.gif": b"1"}) / "a.gif")
    assert (contents(loaded), loaded.extension, loaded.notices) == ([b"1"], ".gif", [])


def test_nested_seeds_come_once_each_in_path_order(tmp_path):
    files = {
        "z": b"4",
        "b/y": b"3",
        "b/a/x": b"2",
        ".dot": b"1",
        "copy": b"2",
        ".git/HEAD": b"no",
        "out/q": b"no",
    }
    lay_out(tmp_path, files)
    (tmp_path / "b/up").symlink_to("..")
    assert contents(load_seeds(tmp_path, leave_out=tmp_path / "out")) == [b"1", b"2", b"3", b"4"]
    assert contents(load_seeds(tmp_path / ".git")) == [b"no"]


def test_each_kind_of_bad_seed_gets_one_notice(tmp_path):
    lay_out(tmp_path, {"good": b"1", "empty1": b"", "empty2": b"", "huge": b"x" * (MAX_INPUT_BYTES + 1)})
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "unreadable").symlink_to("/proc/self/mem")  # even root cannot read its first page
    loaded = load_seeds(tmp_path)
    assert contents(loaded) == [b"1", b"x" * MAX_INPUT_BYTES]
    expected = ["2 seeds were skipped as empty", "huge was cut", "loop was", "pipe was", "unreadable was"]
    assert len(loaded.notices) == len(expected)
    assert all(words in notice for words, notice in zip(expected, loaded.notices, strict=True))


def test_nothing_to_read_is_an_error_but_nothing_at_all_is_not(tmp_path):
    assert contents(load_seeds(lay_out(tmp_path, {"empty": b""}))) == []
    (tmp_path / "dangling").symlink_to("gone")
    with pytest.raises(UsageError, match=r"(?s)no usable seed.*dangling"):
        load_seeds(tmp_path)
    with pytest.raises(UsageError, match="missing: No such file"):
        load_seeds(tmp_path / "missing")


@pytest.mark.parametrize(
    ("names", "extension"),
    [
        (["a.png", "b.png", "README", ".hidden"], ".png"),
        (["a.png", "b.gif"], ""),
        (["a.b c"], ""),
        (["id:000000,orig:x"], ""),
    ],
)
def test_the_extension_is_that_of_most_seeds(tmp_path, names, extension):
    assert load_seeds(lay_out(tmp_path, {name: name.encode() for name in names})).extension == extension


def test_too_many_bytes_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("winze.fuzz.seeds.MAX_TOTAL_BYTES", 4 * MAX_INPUT_BYTES)
    for number in range(5):
        path = Path(tmp_path, str(number))
        path.write_text(str(number))
        os.truncate(path, MAX_INPUT_BYTES)
    with pytest.raises(UsageError, match="4 MB"):
        load_seeds(tmp_path)
