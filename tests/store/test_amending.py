"""Commands that change what was taught."""

import time

import numpy as np
import pytest

from iobt_edge.protocol import Decision, Label, Refusal
from tests.support.gateway import Gateway

SWAPPED = {"shut": "open", "open": "shut"}
THREE = ("shut", "open", "ajar")


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(300, labels=True, doors=THREE)
    return gateway


def classes(gateway):
    return gateway.steward.tasks()["default"]["classes"]


def test_taking_labels_back_revives_what_they_contradicted_and_can_be_undone(gateway):
    start = gateway.unix_now + 0.5
    gateway.live(300, labels=SWAPPED)
    span = "default", start, gateway.unix_now + 0.5
    assert gateway.accuracy(SWAPPED) == 1
    assert gateway.do(gateway.steward.take_back(*span))["frames"] == 300
    assert gateway.accuracy(doors=THREE) == 1
    gateway = gateway.restarted(politely=False)
    assert gateway.accuracy(doors=THREE) == 1
    gateway.do(gateway.steward.take_back(*span, undo=True))
    assert gateway.accuracy(SWAPPED) == 1


def test_a_running_label_outlasts_a_change_to_the_past(gateway):
    gateway.engine.label("default", Label("ajar", duration=100), gateway.now)
    gateway.do(gateway.steward.forget_class("default", "shut"))
    gateway.live(10, doors=["ajar"])
    assert classes(gateway) == {"open": 100, "ajar": 110}


def test_taking_back_up_to_now_ends_a_running_label(gateway):
    gateway.now = time.monotonic() - 12
    start = gateway.unix_now
    gateway.engine.label("default", Label("wrong", duration=600), gateway.now)
    gateway.live(10)
    assert gateway.do(gateway.steward.take_back("default", start, time.time() - 5))["frames"] == 10
    gateway.live(10)
    assert "wrong" not in classes(gateway)


def test_a_restored_snapshot_keeps_its_marks(gateway):
    steward, start = gateway.steward, gateway.unix_now + 0.5
    gateway.live(400, labels=SWAPPED)
    span = "default", start, gateway.unix_now + 0.5
    flooded = gateway.do(steward.snapshot())["name"]
    gateway.do(steward.take_back(*span))
    undo = gateway.do(steward.restore(flooded, None))["undo"]
    assert gateway.accuracy(SWAPPED) == 1
    gateway.do(steward.take_back(*span))
    assert gateway.accuracy(doors=THREE) == 1
    for _ in range(3):  # the way back outlasts a hunt through the snapshots
        gateway.do(steward.restore(flooded, None))
    gateway.do(steward.restore(undo, None))
    assert gateway.accuracy(doors=THREE) == 1
    assert gateway.do(steward.take_back(*span, undo=True))["frames"] == 400


def test_classes_are_renamed_and_merged(gateway):
    assert "undo" not in gateway.do(gateway.steward.rename_class("default", "shut", "closed"))
    assert "undo" in gateway.do(gateway.steward.rename_class("default", "ajar", "open"))
    assert gateway.accuracy({"shut": "closed", "ajar": "open"}, THREE) == 1
    assert classes(gateway.restarted(politely=False)) == {"closed": 100, "open": 200}
    with pytest.raises(Refusal, match="no class 'shut'"):
        gateway.steward._class("default", "shut")


def test_a_reset_leaves_a_snapshot_to_go_back_to(gateway):
    undo = gateway.do(gateway.steward.reset("default"))["undo"]
    assert gateway.live(3)[-1][1].reason == "no labels yet"
    gateway = gateway.restarted(politely=False)
    assert classes(gateway) == {}
    gateway.do(gateway.steward.restore(undo, None))
    assert gateway.accuracy(doors=THREE) == 1


def test_a_job_that_was_out_during_a_reset_brings_nothing_back(tmp_path):
    gateway = Gateway(tmp_path, background=True)
    gateway.live(50, labels=True)
    (job,) = gateway.engine.take_jobs()
    gateway.do(gateway.steward.reset("default"))
    job.run()
    assert gateway.engine.finish(job) == []
    assert gateway.show("open").prediction is None


def test_a_forgotten_sensor_comes_back_as_new_with_none_of_its_readings(gateway):
    gateway.do(gateway.steward.forget_sensor("best"))
    gateway.engine.observe("newcomer", {"x": 5.0})  # takes over the column
    gateway.live(3, labels=True)
    assert gateway.state("best")["state"] == "probation"
    assert gateway.accuracy(doors=THREE) > 0.95
    engine = gateway.restarted().engine
    memory, features = engine.task("default")._learners[0].memory, engine._site.registry.features
    held = np.count_nonzero(~np.isnan(memory.values[memory.slots()]), axis=0)
    assert dict(zip(features, held, strict=False)) == {
        **dict.fromkeys(["b.level", "c.level", "d.level"], 303),
        **dict.fromkeys(["best.level", "newcomer.x"], 3),
    }


def test_a_quarantine_drops_members_at_once_and_a_release_ends_it(gateway):
    gateway.do(gateway.steward.decide("best", Decision.QUARANTINE))
    assert gateway.show("open").distrusted == ("best",)
    votes = gateway.steward.explain("default")["votes"]
    assert {vote["vote"] for vote in votes} == {"open"}
    assert not any("best.level" in vote["readings"] for vote in votes)
    assert gateway.live(600)[-1][1].distrusted == ("best",)
    assert gateway.do(gateway.steward.decide("best", Decision.RELEASE))["state"] == "trusted"
    gateway.live(30)
    assert any("best" in own["sensors"] for own in gateway.steward.members("default")["members"])


def test_a_released_sensor_that_still_lies_is_caught_again(gateway):
    gateway.live(1200, doors=THREE)
    gateway.faults["best"] = lambda _: 1.5
    for _ in range(2):
        gateway.live(200, doors=THREE)
        assert gateway.state("best")["state"] == "quarantined"
        gateway.do(gateway.steward.decide("best", Decision.RELEASE))


def test_a_decision_on_an_absent_sensor_holds_when_it_returns(gateway):
    gateway.faults["b"] = lambda _: None
    gateway.live(10)
    assert gateway.do(gateway.steward.decide("b", Decision.QUARANTINE))["state"] == "absent"
    gateway.faults.clear()
    gateway.live(100)
    assert gateway.state("b")["state"] == "quarantined"


def test_limits_that_cannot_hold_change_nothing(gateway):
    with pytest.raises(Refusal, match="needs at least 13 members"):
        gateway.do(gateway.steward.set_limits("default", {"tolerates": 12}))
    gateway.do(gateway.steward.set_limits("default", {"members": 3}))
    assert gateway.live(2)[-1][1].members == 3
    gateway.do(gateway.steward.set_limits("default", {"members": None}))
    assert gateway.live(2)[-1][1].members == 10
