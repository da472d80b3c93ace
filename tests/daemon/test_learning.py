"""A real daemon on a real broker learns, and refuses what it cannot use."""

import time

import msgpack

from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.formats.payloads import MAX_READINGS_BYTES
from tests.support.daemon import ROOT
from tests.support.site import LABEL, PREDICTION, Site

REFUSAL = f"{ROOT}/refusal"


def test_right_predictions_go_on_when_the_best_sensor_vanishes_and_it_is_used_again(
    online, probe, tmp_path
):
    daemon = online("--state-dir", str(tmp_path))
    site = Site(probe)
    untaught = site.show("open")
    assert untaught["prediction"] is None
    assert untaught["reason"]

    site.teach(150)
    site.show_until(lambda _: "best" in site.sensors_in_use())
    assert site.accuracy() >= 0.85

    site.silent.add("best")
    site.show_until(lambda prediction: prediction["distrusted"] == ["best"])
    site.show_until(lambda p: p["members"] and "best" not in site.sensors_in_use())
    assert site.latest("sensor/best")["state"] == "absent"
    assert site.accuracy() >= 0.85
    daemon.wait_for_log("sensor absent")

    site.silent.clear()
    site.show_until(lambda p: not p["distrusted"] and "best" in site.sensors_in_use())
    assert site.accuracy() >= 0.85


def test_a_number_is_learned_from_messagepack_readings(online, probe):
    online("--kind", "regression")
    site = Site(probe, encode=msgpack.packb)
    site.teach(labels={"open": "30", "shut": {"value": 10}})
    prediction = site.show_until(lambda p: p["prediction"] is not None and p["prediction"] > 25)
    low, high = prediction["interval"]
    assert low <= prediction["prediction"] <= high
    site.show_until(lambda p: p["prediction"] is not None and p["prediction"] < 15)


def test_labels_for_coming_and_past_frames_both_teach(online, probe):
    online()
    site = Site(probe)
    site.show("open")
    site.show("open", label={"value": "open", "for": 600})
    for _ in range(40):
        site.show("open")
    site.show("open", label={"value": None})
    times = [site.show("shut")["time"] for _ in range(40)]
    probe.publish(LABEL, {"value": "shut", "start": times[0], "end": times[-1], "id": 1})

    site.show_until(lambda prediction: prediction["prediction"] == "shut")
    assert site.accuracy(of="vote") >= 0.85
    assert not probe.heard[REFUSAL]


def test_topic_levels_name_channels_and_odd_sensor_names_are_encoded(online, probe):
    online("--sensor-root", "plant")
    for turn in range(40):
        probe.publish("plant/pump.1/rear/speed", turn % 2)
        probe.publish("plant/pump.1/rear", {"accel": {"x": turn % 2}})
        probe.publish(LABEL, turn % 2)
        probe.skip(PREDICTION)
        probe.wait(PREDICTION)
    channels = {"pump%2E1.rear.speed", "pump%2E1.rear.accel.x"}
    selection = probe.wait(f"{ROOT}/selection/default", lambda s: channels <= s["relevance"].keys())
    assert {f for f in selection["relevance"] if not is_from_time(f, channels)} == channels
    assert probe.wait(f"{ROOT}/sensor/pump%2E1")["sensor"] == "pump%2E1"


def test_bad_messages_are_counted_reported_and_survived(online, probe):
    probe.publish("sensors/old", "1", retain=True)
    probe.publish(LABEL, {"value": "open", "id": "kept"}, retain=True)
    daemon = online(env={"IOBT_EDGE_HISTORY": "2"})
    assert probe.wait(REFUSAL).items() >= {"cause": "retained", "id": "kept"}.items()

    for _ in range(100):
        probe.publish("sensors/broken", '{"warm')
    probe.publish("sensors/broken", '{"a": NaN}')
    probe.publish("sensors/broken", "[" * 50_000)
    probe.publish("sensors/broken", "1" * (MAX_READINGS_BYTES + 1))
    probe.publish("sensors/", "1")
    Site(probe).show("open")
    probe.wait(PREDICTION, lambda prediction: prediction["seq"] > 2)
    for topic, label, cause in [
        (LABEL, "", "empty_label"),
        (LABEL, {"value": "open", "four": 5}, "bad_label"),
        (LABEL, {"value": "open", "start": 0, "end": 1}, "too_old"),
        (f"{ROOT}/label/other", "open", "unknown_task"),
        (f"{ROOT}/label", "open", "unknown_task"),
    ]:
        probe.publish(topic, label)
        assert probe.wait(REFUSAL, lambda r: r["cause"] != "retained")["cause"] == cause
        assert daemon.wait_for_log(cause)["event"] == "label refused"

    sent = time.time()
    health = probe.wait(f"{ROOT}/health", lambda health: health["time"] > sent)
    assert health["taken"] == {"readings": 4, "labels": 0}
    assert health["refused"]["labels"]["unknown_task"] == 2
    assert health["refused"]["readings"].pop("retained") >= 1  # a broker may send it twice
    assert health["refused"]["readings"] == {
        "malformed": 100,
        "no_reading": 1,
        "too_deep": 1,
        "too_large": 1,
        "bad_name": 1,
    }
    assert sum("malformed" in line for line in daemon.lines) < 20
    assert not probe.heard[f"{ROOT}/sensor/old"]
    assert not probe.heard[f"{ROOT}/sensor/broken"]
