"""What was taught, found and decided is still there in the next run."""

import numpy as np
import pytest

from iobt_edge.daemon.commands.statuses import NO_VALUE
from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.daemon.web.views.sensors import SensorList
from iobt_edge.engine import Engine
from iobt_edge.events import Forgetting, SensorChange
from iobt_edge.protocol import Label, Refusal, ReportingMode
from iobt_edge.settings import TaskSettings
from iobt_edge.store.write_buffer import BATCH
from tests.support.gateway import Gateway

SWAPPED = {"shut": "open", "open": "shut"}


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(300, labels=True)
    return gateway


def readings_of(gateway, sensor):
    """In memory, oldest first."""
    memory = gateway.engine.task("default")._learners[0].memory
    column = gateway.engine._site.registry.features.index(f"{sensor}.level")
    return memory.values[memory.slots(), column]


def test_predictions_resume_with_no_new_labels(gateway):
    gateway.save()
    gateway = gateway.restarted(politely=False)
    assert {each["state"] for each in gateway.command("sensors")} == {"trusted"}
    assert gateway.live(2)[-1][1].prediction == "shut"
    assert gateway.accuracy() == 1
    assert gateway.task()["classes"] == {"shut": 150, "open": 150}


def test_a_sensor_that_went_during_the_restart_is_waited_for_and_then_absent(gateway):
    gateway = gateway.restarted()
    gateway.faults["best"] = lambda _: None
    predictions = [line for _, line in gateway.live(70)]
    assert (predictions[30].distrusted, predictions[-1].distrusted) == ((), ("best",))
    assert gateway.accuracy() > 0.95


def test_a_sensor_with_no_value_is_not_said_to_be_reporting(gateway):
    def reasons():
        (card,) = sensors.cards(1, 0, ["best"])["cards"]
        return {card["reason"], gateway.state("best")["reason"]}

    gateway = gateway.restarted()
    recorder = PageRecorder(gateway.engine, gateway.bus, ["default"])
    sensors = SensorList(gateway.engine, recorder, report_only=(), last_report=lambda _: None)
    gateway.faults["best"] = lambda _: None
    gateway.live(3)
    assert reasons() == {NO_VALUE}
    gateway.faults.clear()
    gateway.live(3)
    assert reasons() == {"reporting steadily"}


@pytest.mark.parametrize("politely", [True, False])
def test_held_values_are_saved_at_a_stop_and_in_the_batch_after_they_change(gateway, politely):
    def report(gap):
        gateway.engine.observe("hatch", {"gap": gap}, mode=ReportingMode(max_silence=900_000))
        gateway.live(3)

    def batch():
        gateway.ahead += BATCH
        gateway.save()
        return gateway.writer.store.written

    report(5)
    written = batch()
    report(5)
    assert batch() == written
    report(50)
    if not politely:
        batch()
    gateway = gateway.restarted(politely)
    gateway.show("open", "open")
    gateway.save()
    assert gateway.stored()[-1][1]["hatch.gap"] == 50


def test_a_repeated_id_is_still_harmless(gateway):
    gateway.engine.label("default", Label("ajar", id="once"), gateway.now)
    gateway = gateway.restarted()
    gateway.show("shut")
    gateway.engine.label("default", Label("ajar", id="once"), gateway.now)
    assert gateway.task()["classes"]["ajar"] == 1


def test_the_later_of_two_labels_for_a_frame_holds(gateway):
    gateway.engine.label(
        "default", Label("ajar", start=gateway.now - 9.5, end=gateway.now), gateway.now
    )
    classes = gateway.task()["classes"]
    assert classes["ajar"] == 10
    assert gateway.restarted().task()["classes"] == classes


def test_a_faulty_sensor_stays_quarantined_and_its_bad_readings_stay_masked(gateway):
    gateway.live(4000)  # a quarantine lasts for at most half the site's age
    gateway.faults["best"] = offset = lambda level: level + 1.5
    gateway.live(200)  # while labels arrive, an offset is not held against a sensor
    gateway.live(400, labels=True)
    assert gateway.state("best")["state"] == "quarantined"
    gateway.save()

    gateway = gateway.restarted(politely=False)
    gateway.faults["best"] = offset
    assert {line.distrusted for _, line in gateway.live(1500)} == {("best",)}
    assert np.isnan(readings_of(gateway, "best")[300:]).all()

    gateway.faults.clear()
    gateway.live(1500)
    assert gateway.state("best")["state"] == "trusted"
    readings = readings_of(gateway.restarted(), "best")
    assert np.isnan(readings[300:]).all()
    assert not np.isnan(readings[:300]).any()


def test_a_fault_that_began_during_the_restart_is_caught(gateway):
    gateway.live(1200)
    gateway = gateway.restarted()
    gateway.faults["best"] = lambda level: level + 1.5
    gateway.live(300)
    changes = [event for event in gateway.events if isinstance(event, SensorChange)]
    assert {change.sensor for change in changes if change.state == "quarantined"} == {"best"}


def test_a_reference_of_another_layout_is_left_out(gateway):
    def restored():
        engine = Engine()
        engine.restore(saved, lambda task: ())
        return engine

    saved = gateway.engine.save(reference=True)
    assert restored().checkability()
    saved.reference["features/channel_checks"] = np.zeros(4, [("other", np.int8)])
    assert not restored().checkability()
    assert len(restored().sensors()) == 4


def test_what_was_contradicted_stays_forgotten(gateway):
    gateway.live(400, labels=SWAPPED)
    assert any(isinstance(event, Forgetting) for event in gateway.events)
    assert gateway.restarted().accuracy(SWAPPED) == 1


def test_decisions_outlive_a_crash(gateway):
    gateway.command("quarantine", sensor="b", note="loose")
    gateway.command("pin", sensor="c")
    gateway.command("pause")
    gateway.command("limits", members=4)

    gateway = gateway.restarted(politely=False)
    gateway.faults["c"] = lambda _: 7.0
    last = gateway.live(800)[-1][1]
    assert (last.distrusted, last.members) == (("b",), 4)
    assert gateway.state("b")["reason"] == "quarantined by an operator: loose"
    assert gateway.state("c")["state"] == "trusted"
    with pytest.raises(Refusal, match="paused"):
        gateway.show("open", "open")


def test_each_context_gets_its_own_examples_back(tmp_path):
    tasks = {"default": TaskSettings(context="mode", contexts=("day", "night"))}
    gateway = Gateway(tmp_path, tasks=tasks)
    for context, labels in [("day", True), ("night", SWAPPED)] * 2:
        gateway.engine.set_context("default", context)
        gateway.live(200, labels)
    gateway = gateway.restarted()
    for context, names in ("day", None), ("night", SWAPPED):
        gateway.engine.set_context("default", context)
        assert gateway.accuracy(names) == 1


def test_windowed_features_resume(tmp_path):
    gateway = Gateway(tmp_path, window=3)
    gateway.live(400, labels=True)
    before = gateway.accuracy()
    gateway = gateway.restarted()
    assert gateway.accuracy() >= before - 0.1 > 0.6
    assert gateway.engine.raw_features("b") == ["b.level.mean", "b.level.std"]


def test_numeric_classes_serve_a_task_that_became_regression(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(200, labels={"shut": 10, "open": 20})
    gateway = gateway.restarted(kind="regression")
    assert gateway.live(10)[-1][1].prediction == pytest.approx(20, abs=1)


def test_tighter_settings_delete_nothing(gateway):
    gateway = gateway.restarted(max_sensors=2, tasks={"other": TaskSettings()})
    gateway.do(gateway.writer.flush())
    gateway = gateway.restarted(max_sensors=9, tasks={"default": TaskSettings()})
    assert not np.isnan(readings_of(gateway, "d")).any()
    assert gateway.accuracy() == 1


def test_a_gross_fault_of_a_sensor_that_is_never_dropped_keeps_its_kind(tmp_path):
    gateway = Gateway(tmp_path, sensors={"d": {"report_only": True}})
    gateway.live(100)
    for _ in range(2):
        gateway.faults["d"] = lambda _: -9999
        gateway.live(10)
        status = gateway.state("d")
        assert (status["state"], status.get("fault")) == ("suspect", "error_code")
        gateway = gateway.restarted()
