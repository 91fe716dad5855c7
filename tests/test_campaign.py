"""The campaign's folder and the choice of what goes into it, with no worker."""

import contextlib
import json
import resource
from pathlib import Path

import pytest

from winze.errors import MachineError, UsageError
from winze.fuzz.campaign import Campaign
from winze.fuzz.events import Find, Seed, digest
from winze.fuzz.folder import find_campaign
from winze.fuzz.keeper import Keeper
from winze.run.target import Target

TARGET = Target(Path("/usr/bin/djpeg"), ("djpeg", "@@"))


def find(data, features=(), *, edges=(), folder="queue", parent=None, seed=None, goal=False, message=""):
    status, signal = (None, 6) if folder == "crashes" else (1, None)
    parent = parent and digest(parent)
    features, edges = frozenset(features), frozenset(edges)
    return Find(folder, data, "havoc", parent, seed, 0, status, signal, message, features, edges, goal)


@contextlib.contextmanager
def session(output, *seeds):
    with Campaign(output, "default") as campaign:
        campaign.begin(TARGET, ["winze", "fuzz"])
        yield campaign, Keeper(campaign, [*campaign.stored_seeds, *seeds])


def stored(output):
    return [f"{saved.folder}/{saved.path.name}" for saved in find_campaign(output).inputs()]


def test_names_lineage_and_what_is_dropped(tmp_path):
    with session(tmp_path, Seed("a,time:9\n.jpg", b"a"), Seed("b", b"b")) as (campaign, keeper):
        keeper.consider(find(b"a", [1], edges=[1], seed=0))
        keeper.consider(find(b"b", seed=1))
        campaign.figures.seconds, campaign.figures.runs = 1.5, 70
        assert keeper.consider(find(b"dropped", [1], edges=[1], parent=b"b")) is None
        keeper.consider(find(b"new edge", [2], edges=[2], parent=b"dropped"))
        keeper.consider(find(b"new count", [3], edges=[2], parent=b"new edge"))
        keeper.consider(find(b"crash", [1], folder="crashes", parent=b"a", message="caf\udce9\n"))
        keeper.consider(find(b"hang", [1], folder="hangs", parent=b"a"))
        keeper.consider(find(b"goal", [1], parent=b"a", goal=True))
    assert stored(tmp_path) == [
        "queue/id:000000,time:0,execs:0,orig:a_time_9_.jpg",
        "queue/id:000001,time:0,execs:0,orig:b",
        "queue/id:000002,src:000001,time:1500,execs:70,op:havoc,+cov",
        "queue/id:000003,src:000002,time:1500,execs:70,op:havoc",
        "queue/id:000004,src:000000,time:1500,execs:70,op:havoc",
        "crashes/id:000000,sig:06,src:000000,time:1500,execs:70,op:havoc",
        "hangs/id:000000,src:000000,time:1500,execs:70,op:havoc",
    ]
    assert keeper.met_goal.path.read_bytes() == b"goal"
    assert campaign.figures.depth == 3
    crash = find_campaign(tmp_path).inputs()[5]
    assert (crash.signal, crash.exit_status, crash.message, crash.parent) == (6, None, "caf\udce9\n", 0)


def test_resuming_after_a_kill_trusts_the_inputs_over_the_figures(tmp_path):
    with session(tmp_path) as (campaign, keeper):
        campaign.figures.seconds, campaign.figures.runs = 2.0, 500
        keeper.consider(find(b"a", [1]))
        keeper.consider(find(b"b", [2]))
    (tmp_path / "default/figures.json").write_text('{"runs": 1')
    with session(tmp_path) as (campaign, keeper):
        assert (campaign.figures.runs, campaign.figures.seconds, campaign.figures.corpus) == (500, 2.0, 2)
        assert keeper.consider(find(b"a", [1], seed=0, goal=True)) is None
        assert keeper.met_goal.number == 0
        assert keeper.consider(find(b"b", [2], seed=1, folder="crashes")).folder == "crashes"
        assert keeper.consider(find(b"c", [3], parent=b"b")).path.name.startswith("id:000002,src:000001,")


@contextlib.contextmanager
def file_size_limit(size):
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


def test_a_write_cut_short_leaves_only_whole_files(tmp_path):
    with session(tmp_path) as (_, keeper):
        for failing in (find(b"x" * 2000, [1]), find(b"wordy", [2], message="x" * 2000)):
            with pytest.raises(MachineError, match="resumes"), file_size_limit(1000):
                keeper.consider(failing)
        keeper.consider(find(b"later", [3], message="kept"))
    inputs = find_campaign(tmp_path).inputs()
    assert [(saved.number, saved.path.read_bytes(), saved.message) for saved in inputs] == [
        (0, b"wordy", ""),
        (1, b"later", "kept"),
    ]
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize(("found", "kept"), [(find(b"a", seed=0), False), (find(b"b", [1]), True)])
def test_a_failed_start_is_removed_unless_it_found_something(tmp_path, found, kept):
    with pytest.raises(UsageError), session(tmp_path / "new/out", Seed("a", b"a")) as (campaign, keeper):
        keeper.consider(found)
        campaign.write_figures(plot=True)
        raise UsageError
    assert (tmp_path / "new").exists() == kept


@pytest.mark.parametrize(
    ("change", "expected"), [({"format": 2}, "newer winze"), ({"command": 7}, "damaged"), (None, "damaged")]
)
def test_a_marker_that_cannot_be_read_is_refused(tmp_path, change, expected):
    with session(tmp_path):
        marker = tmp_path / "default/winze.json"
    marker.write_text(text := json.dumps(json.loads(marker.read_text()) | change) if change else "")
    with pytest.raises(UsageError, match=expected):
        Campaign(tmp_path, "default")
    assert marker.read_text() == text
