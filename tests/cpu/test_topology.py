import os
import subprocess
import sys
from typing import NamedTuple

import pytest

import armrt
from armrt._support import topology


class Cluster(NamedTuple):
    part: int
    cores: int
    capacity: int | None = None
    l1_kib: int | None = None
    l2_kib: int | None = None
    shares_l2: bool = False


PI_4 = [Cluster(0xD08, 4, 1024, 32, 1024, shares_l2=True)]
PI_5 = [Cluster(0xD0B, 4, 1024, 64, 512)]
RK3588 = [Cluster(0xD05, 4, 414, 32, 128), Cluster(0xD0B, 2, 1002, 64, 512), Cluster(0xD0B, 2, 1024, 64, 512)]
RK3399 = [Cluster(0xD03, 4), Cluster(0xD08, 2)]  # its vendor's kernel lists neither capacities nor sizes
ORIN = [Cluster(0xD42, 4, 1024, 64, 256)] * 3


def write(root, files):
    for name, content in files.items():
        if content is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{content}\n")


def board(root, clusters, allowed=None, files=()):
    """Surveys a made-up /proc and /sys."""
    files, paragraphs = dict(files), []
    for cluster in clusters:
        first = len(paragraphs)
        for number in range(first, first + cluster.cores):
            paragraphs.append(
                f"processor\t: {number}\nmodel name\t: ARMv8 Processor rev 3 (v8l)\nBogoMIPS\t: 108.00\n"
                f"CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: {cluster.part:#x}\n"
            )
            cpu = f"sys/devices/system/cpu/cpu{number}"
            files[f"{cpu}/cpu_capacity"] = cluster.capacity
            sharers = f"{first}-{first + cluster.cores - 1}" if cluster.shares_l2 else number
            caches = [(1, "Data", cluster.l1_kib, number), (1, "Instruction", 48, number)]
            for index, (level, kind, kib, cpus) in enumerate([*caches, (2, "Unified", cluster.l2_kib, sharers)]):
                entry = {"level": level, "type": kind, "size": kib and f"{kib}K", "shared_cpu_list": cpus}
                files |= {f"{cpu}/cache/index{index}/{name}": value for name, value in entry.items()}
    write(root, files | {"proc/cpuinfo": "\n".join([*paragraphs, "Revision\t: c03114\nModel\t\t: A board"])})
    return topology.Topology(root, frozenset(allowed or range(len(paragraphs))))


@pytest.mark.parametrize(
    ("clusters", "allowed", "name", "threads", "l1_kib", "l2_kib"),
    [
        pytest.param(PI_4, None, "Cortex-A72", 4, 32, 256, id="pi4"),
        pytest.param(PI_5, None, "Cortex-A76", 4, 64, 512, id="pi5"),
        pytest.param(PI_5, {1, 3}, "Cortex-A76", 2, 64, 512, id="pi5-pinned"),
        pytest.param(RK3588, None, "Cortex-A76", 4, 64, 512, id="rk3588"),
        pytest.param(RK3588, {0, 1, 2}, "Cortex-A55", 3, 32, 128, id="rk3588-little"),
        pytest.param(RK3588, {2, 3, 4, 5}, "Cortex-A76", 2, 64, 512, id="rk3588-mixed"),
        pytest.param(RK3399, None, "Cortex-A72", 2, 32, 256, id="rk3399"),
        pytest.param(ORIN, None, "Cortex-A78AE", 12, 64, 256, id="orin"),
        pytest.param([Cluster(0xD0B, 4, 1024, 32, 128)], None, "Cortex-A76", 4, 32, 128, id="small-caches"),
        pytest.param(
            [Cluster(0xE00, 4, 300), Cluster(0xE01, 2, 1024)], None, "implementer 0x41 part 0xe01", 2, 32, 256, id="new"
        ),
    ],
)
def test_boards(tmp_path, clusters, allowed, name, threads, l1_kib, l2_kib):
    found = board(tmp_path, clusters, allowed)
    core = found.big_cores[0]
    assert (core.design, core.is_in_order, found.threads) == (name, name == "Cortex-A55", threads)
    assert found.cache_bytes == (l1_kib << 10, l2_kib << 10)


@pytest.mark.parametrize(
    ("clusters", "allowed", "mask"),
    [(RK3588, None, 0xF0), (RK3588, {2, 3, 5}, 0x20), (RK3399, None, 0x30), (PI_5, None, 0)],
)
def test_only_a_board_with_little_cores_prefers_some(tmp_path, clusters, allowed, mask):
    assert board(tmp_path, clusters, allowed).preferred_cores == mask


WORKER_AFFINITIES = """
import os, sys, time, numpy as np, armrt
from armrt._support import topology
found = topology.current()
found.big_cores = found.cores[-1:]
graph, before = armrt.Graph(), set(os.listdir("/proc/self/task"))
x = graph.input("x", (256, 256))
graph.output(armrt.ops.matmul(x, x))
armrt.compile(graph, threads=int(sys.argv[1]))(np.ones((256, 256), np.float32))
workers = set(os.listdir("/proc/self/task")) - before
while any("(sleeping)" not in open(f"/proc/self/task/{x}/status").read() for x in workers):
    time.sleep(0.01)
print([sorted(os.sched_getaffinity(int(x))) for x in (0, *workers)])
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two cores")
@pytest.mark.parametrize("threads", [2, 3])
def test_workers_stay_on_the_big_cores_if_those_are_enough(threads):
    cores = sorted(os.sched_getaffinity(0))
    printed = subprocess.check_output([sys.executable, "-c", WORKER_AFFINITIES, str(threads)], text=True)
    assert printed.splitlines()[-1] == str([cores, cores[-1:]] if threads == 2 else [cores] * 3)


def version_1(folder, quota):
    return {f"cpu/{folder}/cpu.cfs_quota_us": quota, f"cpu/{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 4),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "900000 100000"}, 4),
        ("0::/pod/app:1", {"pod/cpu.max": "100000 50000", "pod/app:1/cpu.max": "300000 100000"}, 2),
        ("0::/app", {"other/cpu.max": "100000 100000"}, 4),
        ("3:cpuset:/\n2:cpu,cpuacct:/app\n0::/", version_1("app", 300_000) | version_1(".", -1), 3),
        ("2:cpu,cpuacct:/docker/1f2e", version_1(".", 200_000), 2),
        ("2:cpu:/", version_1(".", -1), 4),
    ],
)
def test_container_quotas(tmp_path, groups, files, threads):
    write(tmp_path / "sys/fs/cgroup", files)
    assert board(tmp_path, PI_5, files={"proc/self/cgroup": groups}).threads == threads


def test_a_sandbox_without_proc_or_sys(tmp_path):
    found = topology.Topology(tmp_path, frozenset({0, 1, 2}))
    assert (found.threads, *found.cache_bytes) == (3, 32 << 10, 256 << 10)


def test_default_threads_follow_the_affinity():
    code = (
        "import os; from armrt._support import topology; topology.default_threads();"
        f"os.sched_setaffinity(0, {{{min(os.sched_getaffinity(0))}}}); print(topology.default_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split()[-1] == "1"


def test_the_environment_overrides_a_cache_size(monkeypatch):
    monkeypatch.delenv("ARMRT_L1_KIB", raising=False)
    monkeypatch.setenv("ARMRT_L2_KIB", "96")
    assert topology.cache_bytes() == (topology.current().cache_bytes[0], 96 << 10)


@pytest.mark.parametrize("text", ["32K", "0", "-4", "1048576"])
def test_a_bad_cache_size_is_refused(monkeypatch, text):
    monkeypatch.setenv("ARMRT_L1_KIB", text)
    with pytest.raises(armrt.InputError, match="ARMRT_L1_KIB must be a number of KiB"):
        topology.cache_bytes()
