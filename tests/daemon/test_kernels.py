"""A real daemon whose cache lacks kernels."""

import os
import select
import shutil
import signal
from pathlib import Path

from numba.core.caching import UserProvidedCacheLocator

from iobt_edge import kernels
from iobt_edge.kernels.variants import Part, listed_variants
from tests.support.site import Site

WITHOUT_A_COMPILER = "import numba.core.dispatcher as d; del d._FunctionCompiler.compile"
SAMPLES = {"rate": 100, "x": [0, 1, 0, -1] * 8}


def copy_cache_without(folder, *unwanted):
    for package in Path(kernels.__file__).parent.rglob("__init__.py"):
        copy = folder / UserProvidedCacheLocator.get_suitable_cache_subpath(str(package))
        shutil.copytree(package.with_name("__pycache__"), copy)
    for variant in unwanted:
        for index in folder.glob(f"*/*.{variant.kernel.__name__}-*.nbi"):
            index.unlink()


def smallest_only_with(*parts):
    variants = [each for each in listed_variants() if each.only_with == set(parts)]
    return min(variants, key=lambda each: len(each.kernel.py_func.__code__.co_code))


def test_children_compile_what_the_config_needs_and_later_what_samples_need(
    online, probe, tmp_path
):
    online().stop()  # which fills the usual cache
    copy_cache_without(tmp_path, *map(smallest_only_with, Part))
    daemon = online(prelude=WITHOUT_A_COMPILER, env={"NUMBA_CACHE_DIR": str(tmp_path)})
    assert '"done": 0, "total": 1, "event": "compiling kernels"' in "".join(daemon.lines)
    site = Site(probe)
    site.teach()
    site.show_until(lambda prediction: prediction["members"])

    probe.publish("sensors/motor", SAMPLES)
    assert daemon.wait_for_log("reading refused")["cause"] == "busy"
    daemon.wait_for_log("kernels for waveforms loaded")
    probe.publish("sensors/motor", SAMPLES)
    probe.publish(f"{daemon.root}/request/status", {"id": 1})
    health = probe.wait(f"{daemon.root}/response/status")["result"]["health"]
    assert health["refused"]["readings"] == {"busy": 1}
    assert not any("internal error" in line for line in daemon.lines)


def test_the_compilers_end_when_the_daemon_is_killed(launch, broker, tmp_path):
    daemon = launch(broker.url, env={"NUMBA_CACHE_DIR": str(tmp_path)})
    daemon.wait_for_log("compiling kernels")
    while not (compilers := children_of(daemon.pid)):
        os.sched_yield()
    ends = [os.pidfd_open(pid) for pid in compilers]
    daemon.stop(signal.SIGKILL)
    for end in ends:
        assert select.select([end], [], [], 30)[0]
        os.close(end)


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]
