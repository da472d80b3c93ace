"""A real daemon on Mosquitto survives floods, a frozen broker, an id clash and a wrong clock."""

import itertools
import json
import math
import random
import shutil
import signal
import time
from pathlib import Path

import pytest
from numba.core.caching import UserProvidedCacheLocator

from iobt_edge.daemon.ingest.queue import MAX_LABELS
from iobt_edge.kernels import staleness
from iobt_edge.mqtt.publish_parser import MAX_PACKET
from tests.support.broker import needs_mosquitto
from tests.support.client import Probe
from tests.support.daemon import ROOT
from tests.support.flood import Flood, send_burst
from tests.support.site import LABEL, NOISE, PREDICTION, Site

pytestmark = needs_mosquitto
REFUSAL = f"{ROOT}/refusal"
OUTPUTS = ("prediction", "selection", "sensor", "status", "refusal", "response")
IDS = itertools.count()
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


@pytest.fixture
def probe(broker):
    """One that floods do not reach, on a broker that leaves all dropping to the daemon."""
    broker.restart("allow_anonymous true\nmax_queued_messages 100000")
    with Probe(broker.port, [f"{ROOT}/{end}/#" for end in OUTPUTS]) as client:
        yield client


def health(probe):
    probe.publish(f"{ROOT}/request/status", {"id": next(IDS)})
    return probe.wait(f"{ROOT}/response/status")["result"]["health"]


def is_idle(probe):
    queued = health(probe)["queued"]
    return queued["readings"] == queued["labels"] == 0


def states(probe, sensor):
    return {json.loads(payload)["state"] for payload in probe.heard[f"{ROOT}/sensor/{sensor}"]}


def test_a_flooding_sensor_is_shed_while_the_rest_are_read_and_learned(online, broker, probe):
    daemon = online(env={"IOBT_EDGE_MAX_RATE": "500"})
    site, rng = Site(probe), random.Random(0)
    site.show("open")
    with Flood(broker.port, "sensors/loud", lambda: b"%f" % rng.random(), rate=5000):
        site.show_until(lambda _: health(probe)["dropped"]["readings"])
        site.teach(80)
        deadline = time.monotonic() + 30
        while (figures := health(probe))["taken"]["labels"] < 80:
            assert time.monotonic() < deadline
            site.show("open")
        assert figures["queued"]["readings"] < 20_000
    assert not probe.heard[REFUSAL]
    assert not any("absent" in states(probe, sensor) for sensor in NOISE)
    site.show_until(lambda _: is_idle(probe))
    site.show_until(lambda prediction: prediction["members"])
    assert site.accuracy() >= 0.85
    assert daemon.wait_for_log("overloaded")["busiest"] == "sensors/loud"


def test_a_backlog_is_shed_to_its_newest_and_floods_of_labels_and_rubbish_are_bounded(
    online, broker, probe
):
    daemon = online(env={"IOBT_EDGE_MAX_RATE": "2000"})
    site = Site(probe)
    site.teach()
    site.show_until(lambda prediction: prediction["members"])

    def while_it_is_stopped(messages):
        daemon.send_signal(signal.SIGSTOP)
        send_burst(broker.port, messages)
        daemon.send_signal(signal.SIGCONT)
        site.show_until(lambda _: is_idle(probe))
        return health(probe)

    rng, before = random.Random(0), health(probe)["taken"]["readings"]
    figures = while_it_is_stopped(
        (f"sensors/{name}", json.dumps({"level": rng.gauss(turn % 2, noise)}).encode())
        for turn in range(10_000)
        for name, noise in NOISE.items()
    )
    assert figures["dropped"]["readings"] > 15_000
    assert figures["dropped"]["readings"] + figures["taken"]["readings"] - before >= 30_000

    labels = 5 * MAX_LABELS
    figures = while_it_is_stopped([(f"{ROOT}/label/none", b"1")] * labels)
    refused = figures["refused"]["labels"]
    assert refused["busy"] + refused["unknown_task"] == labels
    assert probe.wait(REFUSAL)["cause"] == "busy"
    assert figures["dropped"]["refusals"] > labels / 2

    rubbish = [(f"sensors/{n}", b"{" + rng.randbytes(20)) for n in range(5000)]
    figures = while_it_is_stopped([("sensors/huge", bytes(2 * MAX_PACKET)), *rubbish])
    assert figures["refused"]["readings"]["too_large"] == 1
    assert figures["refused"]["readings"]["malformed"] > 1000
    assert (figures["outages"].get("lost", 0), figures["errors"]) == (0, {})
    assert len(daemon.lines) < 100
    assert site.accuracy() >= 0.85


def test_a_frozen_broker_costs_no_sensor_its_trust_and_no_label_lands_late(online, broker, probe):
    daemon = online(env={"IOBT_EDGE_KEEPALIVE": "2"})
    site = Site(probe)
    site.teach()
    site.show_until(lambda prediction: prediction["members"])

    broker.freeze()
    daemon.wait_for_log('"frozen"')
    probe.publish(LABEL, {"value": "ajar", "id": "aged"}, qos=0).wait_for_publish()
    broker.thaw()
    assert probe.wait(REFUSAL).items() >= {"id": "aged", "cause": "waited"}.items()
    site.show_until(lambda prediction: prediction["members"])

    broker.freeze()
    assert "Keep alive" in daemon.wait_for_log("was lost")["reason"]
    broker.thaw()
    site.show_until(lambda _: sum('"online"' in line for line in daemon.lines) >= 2)
    site.show_until(lambda prediction: prediction["members"])
    assert site.accuracy() >= 0.85
    assert all(states(probe, sensor) <= {"probation", "trusted"} for sensor in NOISE)
    assert max(health(probe)["queued"].values()) < 100


def test_a_clash_of_client_ids_is_named_and_ends_with_the_second_daemon(
    online, launch, broker, probe
):
    first, second = online(period=0.1), launch(broker.url, period=0.1)
    assert "iobt-edge-test" in first.wait_for_log("own node name")["reason"]
    second.stop()
    probe.skip(PREDICTION)
    probe.wait(PREDICTION)


@pytest.mark.skipif(not FAKETIME, reason="libfaketime is not installed")
def test_a_step_of_the_clock_either_way_changes_only_the_times_shown(online, probe, tmp_path):
    (offset := tmp_path / "offset").write_text("+0")
    faked = {"LD_PRELOAD": str(FAKETIME), "FAKETIME_TIMESTAMP_FILE": str(offset)}
    online(env=faked | {"FAKETIME_CACHE_DURATION": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"})
    site = Site(probe)
    site.teach()
    site.show_until(lambda prediction: prediction["members"])
    for step in 30 * 86_400, -400 * 86_400:
        (new := tmp_path / "new").write_text(f"{step:+}")
        new.replace(offset)
        site.clock_offset = -math.inf
        site.show_until(lambda p, step=step: abs(p["time"] - time.time() - step) < 60)
        site.clock_offset = step
        assert site.accuracy(20) >= 0.8
        shown = [site.show("open")["time"] for _ in range(5)]
        probe.publish(LABEL, {"value": "open", "start": shown[0], "end": shown[-1]})
    site.show_until(lambda _: health(probe)["taken"]["labels"] == 82)
    seqs = [json.loads(payload)["seq"] for payload in probe.heard[PREDICTION]]
    assert seqs == list(range(seqs[0], seqs[-1] + 1))
    assert all(states(probe, sensor) <= {"probation", "trusted"} for sensor in NOISE)


def test_it_starts_on_a_kernel_cache_that_is_damaged_and_cannot_be_written(online, probe, tmp_path):
    def cache_of(source):
        return tmp_path / UserProvidedCacheLocator.get_suitable_cache_subpath(str(source))

    online().stop()  # which fills the usual cache
    for package in Path(staleness.__file__).parent.rglob("__init__.py"):
        shutil.copytree(package.with_name("__pycache__"), cache_of(package))
    cache = cache_of(staleness.__file__)
    for index in cache.glob("staleness.hold_last*.nbi"):
        index.write_bytes(b"")
    for code in cache.glob("staleness.hold_last*.nbc"):
        code.unlink()
        code.mkdir()  # nobody can write over that, not even root
    daemon = online(env={"NUMBA_CACHE_DIR": str(tmp_path)})
    Site(probe).show("open")
    log = "".join(daemon.lines)
    assert "cannot read the kernel cache" in log
    assert "cannot write the kernel cache" in log
