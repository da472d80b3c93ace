"""The limit on features, on fake /proc and cgroup trees."""

import resource
import signal

import pytest

from iobt_edge import system_ram
from iobt_edge.daemon import ram
from iobt_edge.engine import Engine
from iobt_edge.settings import EngineSettings
from tests.support.daemon import ROOT
from tests.support.site import Site

MB = 2**20
UNLIMITED_V1 = 9223372036854771712
V1, V2 = "sys/fs/cgroup/memory", "sys/fs/cgroup"


def machine(root, available_mb, files):
    """Our process has 200 MB resident, of which 100 MB are mapped from files."""
    pages = MB // resource.getpagesize()
    files = files | {
        "proc/meminfo": f"MemTotal: 99999999 kB\nMemAvailable: {available_mb * 1024} kB",
        "proc/self/statm": f"0 {200 * pages} {100 * pages} 0 0 0 0",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def v2(group, limit_mb=None, held_mb=100, high_mb=None):
    return {
        f"{V2}/{group}/memory.max": limit_mb * MB if limit_mb else "max",
        f"{V2}/{group}/memory.high": high_mb * MB if high_mb else "max",
        f"{V2}/{group}/memory.stat": f"anon {held_mb * MB}\nfile {900 * MB}",
    }


def v1(group, limit=UNLIMITED_V1, inherited=UNLIMITED_V1):
    figures = f"total_cache {900 * MB}\ntotal_rss {100 * MB}\nhierarchical_memory_limit {inherited}"
    return {f"{V1}/{group}/memory.limit_in_bytes": limit, f"{V1}/{group}/memory.stat": figures}


IN_V2 = {"proc/self/cgroup": "0::/a.slice/b.service"}
IN_V1 = {"proc/self/cgroup": "5:cpu:/other\n4:hugetlb,memory:/a/b\n0::/"}
TREES = {
    "no cgroups": ({}, 2100),
    "no memory controller": (IN_V2, 2100),
    "v2 unlimited": (IN_V2 | v2("a.slice") | v2("a.slice/b.service"), 2100),
    "v2 above the machine": (IN_V2 | v2("a.slice/b.service", 8000), 2100),
    "v2": (IN_V2 | v2("a.slice", 900) | v2("a.slice/b.service", 512), 512),
    "v2 throttled": (IN_V2 | v2("a.slice/b.service", 512, high_mb=400), 400),
    "v2 shared ancestor": (IN_V2 | v2("a.slice", 900, 600) | v2("a.slice/b.service", 512), 400),
    "v2 container": ({"proc/self/cgroup": "0::/"} | v2(".", 300), 300),
    "v1 unlimited": (IN_V1 | v1("a/b") | v1("other", MB), 2100),
    "v1 ancestor": (IN_V1 | v1("a", 512 * MB) | v1("a/b"), 512),
    "v1 container": (IN_V1 | v1(".", 300 * MB), 300),
    "v1 hidden ancestor": (IN_V1 | v1(".", inherited=400 * MB), 400),
}


@pytest.mark.parametrize(("files", "expected_mb"), TREES.values(), ids=TREES)
def test_the_tightest_limit_counts_less_what_others_hold(tmp_path, monkeypatch, files, expected_mb):
    monkeypatch.setattr(system_ram, "FILESYSTEM", machine(tmp_path, 2000, files))
    assert system_ram.available_bytes() == expected_mb * MB


@pytest.mark.parametrize(
    ("limit_mb", "settings", "features"),
    [
        (200, {}, 136),
        (512, {}, 2336),
        (512, {"history": 40_960}, 395),
        (512, {"tasks": {"a": {}, "b": {"context": "mode", "contexts": ["day", "night"]}}}, 848),
        (2000, {}, 10_240),
    ],
)
def test_the_limit_allows_for_full_history_and_memories(
    tmp_path, monkeypatch, limit_mb, settings, features
):
    tree = IN_V2 | v2("a.slice", limit_mb)
    monkeypatch.setattr(system_ram, "FILESYSTEM", machine(tmp_path, 2000, tree))
    settings = EngineSettings(**settings)
    limiter = ram.FeatureLimiter(settings, Engine(settings))
    limiter.update()
    assert limiter.limit == features


def test_a_daemon_short_of_ram_refuses_new_channels_and_keeps_the_stored_ones(
    online, probe, tmp_path
):
    root = machine(tmp_path, 64_000, IN_V2 | v2("a.slice"))
    prelude = f"import iobt_edge.system_ram as ram; ram.FILESYSTEM = ram.Path('{root}')"
    daemon = online(prelude=prelude, env={"IOBT_EDGE_HISTORY": "1000000"})  # 9 MB a feature
    site = Site(probe)
    site.teach()
    site.show_until(lambda prediction: prediction["members"])

    machine(root, 64_000, v2("a.slice", 200))
    daemon.restart(signal.SIGTERM)
    site.show_until(lambda prediction: prediction["members"])
    probe.publish("sensors/newcomer", "1")
    assert "200 MB of RAM" in daemon.wait_for_log("too_many_features")["reason"]
    assert site.accuracy() >= 0.85

    probe.publish(f"{ROOT}/request/status", {"id": 1})
    health = probe.wait(f"{ROOT}/response/status")["result"]["health"]
    assert (health["feature_limit"], health["available_memory_mb"]) == (1, 200)
    assert health["refused"]["readings"]["too_many_features"] == 1
