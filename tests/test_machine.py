import os

import pytest

from winze.run.machine import usable_cores, usable_memory_mb

CORES = len(os.sched_getaffinity(0))


def lay_out(root, groups, mounts, files):
    """The files in which the kernel describes a process in a container. Making a real one takes root."""
    (root / "cgroup").write_text(groups)
    lines = [f"3 2 0:9 {inner} {root}/{place} rw shared:1 - {kind}\n" for inner, place, kind in mounts]
    (root / "mountinfo").write_text("1 0 8:1 / / rw - ext4 /dev/root rw\n" + "".join(lines))
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def test_affinity_counts():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(("quota", "cores"), [("max", CORES), (20_000, 1), (150_000, 1), (10**9, CORES)])
def test_version_2_limits_of_any_ancestor_count(tmp_path, quota, cores):
    files = {
        "my groups/a/cpu.max": f"{quota} 100000",
        "my groups/a/memory.max": 300 << 20,
        "my groups/a/b/cpu.max": "max 100000",
        "my groups/a/b/memory.max": "max",
        "my groups/a/b/memory.high": 400 << 20,
        "my groups/sibling/memory.max": 1 << 20,
    }
    process = lay_out(tmp_path, "0::/a/b\n", [("/", r"my\040groups", "cgroup2 cgroup2 rw")], files)
    assert (usable_cores(process), usable_memory_mb(process)) == (cores, 300)


@pytest.mark.parametrize(("quota", "cores"), [(-1, CORES), (100_000, 1)])
def test_version_1_in_a_container_that_sees_only_its_own_group(tmp_path, quota, cores):
    groups = "4:memory:/docker/x\n3:cpuset:/\n2:cpu,cpuacct:/docker/x\n0::/\n"
    mounts = [
        ("/docker/x", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
        ("/docker/x", "memory", "cgroup cgroup rw,memory"),
    ]
    files = {
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": 1 << 28,
    }
    process = lay_out(tmp_path, groups, mounts, files)
    assert (usable_cores(process), usable_memory_mb(process)) == (cores, 256)


def test_without_control_groups_the_whole_machine_is_usable(tmp_path):
    with open("/proc/meminfo") as file:
        total = int(file.readline().split()[1]) >> 10
    assert (usable_cores(tmp_path), usable_memory_mb(tmp_path)) == (CORES, total)
    assert 0 < usable_memory_mb() <= total
