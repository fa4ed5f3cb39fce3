"""On copies of what Linux shows in /proc and /sys."""

import pytest

from scmm.pipeline.runtime import resources
from scmm.pipeline.runtime.cpu_quota import cpu_quota

V2 = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw"
V1 = "37 36 0:33 {} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct"


def v1(group, quota):
    return {f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{group}/cpu.cfs_period_us": 100_000}


CASES = {
    "a container": ("0::/", V2, {"cpu.max": "150000 100000"}, 1.5),
    "no limit": ("0::/job", V2, {"job/cpu.max": "max 100000"}, None),
    "a limit above": ("0::/a/b/c", V2, {"a/cpu.max": "100000 50000", "a/b/cpu.max": "400000 100000"}, 2),
    "another's limit": ("0::/a", V2, {"b/cpu.max": "100000 100000", "a/b/cpu.max": "100000 100000"}, None),
    "version 1": ("4:cpuset:/x\n3:cpu,cpuacct:/a/b\n0::/", V1.format("/"), v1("a", 50_000) | v1("a/b", -1), 0.5),
    "version 1, no limit": ("3:cpu,cpuacct:/", V1.format("/"), v1("", -1), None),
    "version 1, within Docker": ("3:cpu,cpuacct:/docker/f0/job", V1.format("/docker/f0"), v1("job", 300_000), 3),
    "a sandbox that lists no mounts": ("", "", {"cpu.max": "200000 100000"}, 2),
}


@pytest.mark.parametrize(("groups", "mounts", "limits", "cores"), CASES.values(), ids=CASES)
def test_the_quota_is_the_tightest_over_this_process(tmp_path, groups, mounts, limits, cores):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n" if content else "")
    assert cpu_quota(tmp_path) == cores


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert cpu_quota(tmp_path) is None


@pytest.mark.parametrize(
    ("quota", "given", "workers"), [(0.25, "", 1), (2.5, "", 3), (100, "", 64), (None, "", 64), (2, "5", 5)]
)
def test_the_workers_fill_the_quota_unless_their_number_is_given(monkeypatch, quota, given, workers):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr(resources, "cpu_quota", lambda: quota)
    monkeypatch.setenv("SCMM_WORKERS", given)
    assert resources.worker_count() == workers
