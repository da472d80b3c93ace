"""A real daemon starts, stops, and loses its broker."""

import itertools
import json
import signal
import socket
from unittest.mock import ANY

import pytest

from tests.support.broker import needs_mosquitto
from tests.support.client import Probe, retained
from tests.support.daemon import ROOT
from tests.support.relay import Relay
from tests.support.site import LABEL, PREDICTION, Site

STATUS = f"{ROOT}/status"
SELECTION = f"{ROOT}/selection/default"
ONLINE, OFFLINE = {"state": "online", "time": ANY}, {"state": "offline"}


def test_it_waits_for_the_broker_and_keeps_its_model_when_the_broker_restarts(launch, broker):
    broker.stop()
    daemon = launch(broker.url)
    daemon.wait_for_log("cannot reach")
    broker.start()
    with Probe(broker.port) as probe:
        assert probe.wait(STATUS) == ONLINE
        site = Site(probe)
        site.teach()
        site.show_until(lambda prediction: prediction["members"])

    broker.stop()
    daemon.wait_for_log("was lost")
    broker.start()
    daemon.wait_for_log('"online"')
    with Probe(broker.port) as probe:
        assert probe.wait(STATUS) == ONLINE
        assert "best.level" in probe.wait(SELECTION)["relevance"]
        assert probe.wait(f"{ROOT}/sensor/best")["sensor"] == "best"
        site = Site(probe)
        site.show_until(lambda prediction: prediction["members"])
        assert site.accuracy() >= 0.85


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGKILL, -9)]
)
def test_however_it_ends_the_retained_status_is_offline(online, broker, probe, number, status):
    assert online(env={}).stop(number) == status
    assert probe.wait(STATUS) == OFFLINE
    with Probe(broker.port) as latecomer:
        assert latecomer.wait(STATUS) == OFFLINE


def test_it_stops_during_a_cold_compile_without_going_online(launch, broker, probe, tmp_path):
    daemon = launch(broker.url, env={"NUMBA_CACHE_DIR": str(tmp_path)})
    daemon.wait_for_log("loading kernels")
    assert daemon.stop() == 0
    assert not probe.heard[STATUS]
    assert not any("kernels loaded" in line for line in daemon.lines)


def test_it_stops_while_a_broker_does_not_answer(launch):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        daemon = launch(f"mqtt://127.0.0.1:{mute.getsockname()[1]}")
        daemon.wait_for_log("kernels loaded")
        mute.settimeout(30)
        with mute.accept()[0]:
            assert daemon.stop() == 0
    assert not any("did not answer" in line for line in daemon.lines)


def test_a_stall_is_not_followed_by_a_burst_of_frames(online, probe):
    period = 0.1
    daemon = online(period=period)
    probe.wait(PREDICTION)
    daemon.send_signal(signal.SIGSTOP)
    probe.skip(PREDICTION)
    with pytest.raises(AssertionError):
        probe.wait(PREDICTION, lambda _: False, timeout=10 * period)
    daemon.send_signal(signal.SIGCONT)
    for _ in range(5):
        probe.wait(PREDICTION)

    times = [json.loads(payload)["time"] for payload in probe.heard[PREDICTION]]
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert max(gaps) > 5 * period
    assert min(gaps) > period / 3


def test_an_earlier_runs_retained_state_is_gone_before_it_is_online(online, broker, probe):
    stale = [f"{ROOT}/sensor/gone", f"{ROOT}/sensor/Acurite/A/7", f"{ROOT}/selection/gone"]
    for topic in [*stale, SELECTION, "iobt/other/sensor/kept"]:
        probe.publish(topic, {"members": ["stale"]}, retain=True)
    online()
    with Probe(broker.port) as latecomer:
        assert latecomer.wait(SELECTION)["members"] == []
        assert latecomer.wait("iobt/other/sensor/kept")
        latecomer.wait(PREDICTION)
        assert not any(latecomer.heard[topic] for topic in stale)


@needs_mosquitto
def test_more_leftover_topics_than_a_broker_queues_are_all_cleared(launch, broker):
    with Probe(broker.port, [STATUS]) as probe:
        for number in range(4096):
            probe.publish(f"{ROOT}/sensor/Tyre/{number}", "{}", retain=True, qos=0)
        probe.publish("delivered", b"")
        launch(broker.url, period=1)
        probe.wait(STATUS)
    assert retained(broker.port, f"{ROOT}/sensor/#") == set()


@needs_mosquitto  # the embedded broker keeps nothing for an anonymous client
def test_of_the_labels_sent_in_an_outage_only_those_with_a_time_are_taken(launch, broker, probe):
    with Relay(broker.port) as relay:
        daemon = launch(relay.url)
        daemon.wait_for_log('"online"')
        site = Site(probe)
        times = {door: [site.show(door)["time"] for _ in range(40)] for door in ("open", "shut")}

        relay.cut = True
        daemon.wait_for_log("was lost")
        probe.wait(STATUS, lambda status: status == OFFLINE)
        untimed = range(50)  # more than a broker sends before it waits for acknowledgements
        for number in untimed:
            probe.publish(LABEL, {"value": "ajar", "id": number})
        for door, shown in times.items():
            probe.publish(LABEL, {"value": door, "start": shown[2], "end": shown[-2]})
        relay.cut = False

        refusals = [probe.wait(f"{ROOT}/refusal") for _ in untimed]
        assert [(r["cause"], r["id"]) for r in refusals] == [("waited", str(n)) for n in untimed]
        probe.wait(STATUS, lambda status: status == ONLINE)
        site.show_until(lambda prediction: prediction["members"])
        assert site.accuracy(of="vote") >= 0.85


@needs_mosquitto
def test_a_refused_login_is_logged_without_the_password(launch, broker):
    broker.stop()
    broker.start("allow_anonymous false")
    daemon = launch(broker.url.replace("//", "//site:s3cret@"))
    assert "Not authorized" in daemon.wait_for_log("refused the connection")["reason"]
    assert daemon.stop() == 0
    assert "s3cret" not in "".join(daemon.lines)


@pytest.mark.parametrize(
    ("url", "flags", "words"),
    [
        ("mqtt://site:s3cret@127.0.0.1:port", [], "mqtt://HOST:PORT"),
        (None, ["--sensor-root", "iobt"], "sensor_root"),
    ],
)
def test_a_bad_setting_ends_it_with_status_2(launch, broker, url, flags, words):
    daemon = launch(url or broker.url, *flags)
    assert daemon.exit_status() == 2
    assert words in daemon.lines[-1]
    assert "s3cret" not in "".join(daemon.lines)


@needs_mosquitto
def test_a_message_that_an_mqtt_5_broker_refuses_is_logged_and_counted(launch, broker, tmp_path):
    (acl := tmp_path / "acl").write_text(f"topic readwrite #\ntopic deny {PREDICTION}\n")
    broker.restart(f"allow_anonymous true\nacl_file {acl}")
    daemon = launch(broker.url, "--mqtt-version", "5")
    line = daemon.wait_for_log("the broker refused a message")
    assert (line["topic"], line["cause"]) == (PREDICTION, "not_authorized")
    with Probe(broker.port) as probe:
        assert probe.wait(STATUS) == ONLINE
        probe.publish(f"{ROOT}/request/status", {"id": 1})
        health = probe.wait(f"{ROOT}/response/status")["result"]["health"]
    assert health["refused"]["outbound"]["not_authorized"] >= 1
    assert health["outages"] == {}
