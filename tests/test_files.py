import pytest

from winze.files import whole_file


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "result").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("result", b"old")]


def test_a_link_to_a_redirected_stream_is_written_through(tmp_path):
    with (tmp_path / "redirected").open("w+b") as stream:
        (link := tmp_path / "stdout").symlink_to(f"/proc/self/fd/{stream.fileno()}")
        with whole_file(link) as file:
            file.write(b"new")
        assert link.is_symlink() and stream.read() == b"new"
