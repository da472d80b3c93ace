"""Commands that change what was taught."""

import time

import numpy as np
import pytest

from iobt_edge.cli.ctl.render import readable
from iobt_edge.daemon.bus import CommandCompleted
from iobt_edge.protocol import Label, Refusal
from iobt_edge.settings import TaskSettings
from tests.support.features import readings_of
from tests.support.gateway import Gateway

SWAPPED = {"shut": "open", "open": "shut"}
THREE = ("shut", "open", "ajar")


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(300, labels=True, doors=THREE)
    return gateway


def classes(gateway):
    return gateway.task()["classes"]


def test_taking_labels_back_revives_what_they_contradicted_and_can_be_undone(gateway):
    start = gateway.unix_now + 0.5
    gateway.live(300, labels=SWAPPED)
    span = {"start": start, "end": gateway.unix_now + 0.5}
    assert gateway.accuracy(SWAPPED) == 1
    assert gateway.command("take-back", **span)["frames"] == 300
    assert gateway.accuracy(doors=THREE) == 1
    gateway = gateway.restarted(politely=False)
    assert gateway.accuracy(doors=THREE) == 1
    gateway.command("take-back", **span, undo=True)
    assert gateway.accuracy(SWAPPED) == 1


def test_a_running_label_outlasts_a_change_to_the_past(gateway):
    gateway.engine.label("default", Label("ajar", duration=100), gateway.now)
    gateway.command("forget-class", name="shut")
    gateway.live(10, doors=["ajar"])
    assert classes(gateway) == {"open": 100, "ajar": 110}


def test_taking_back_up_to_now_ends_a_running_label(gateway):
    gateway.now = time.monotonic() - 12
    start = gateway.unix_now
    gateway.engine.label("default", Label("wrong", duration=600), gateway.now)
    gateway.live(10)
    assert gateway.command("take-back", start=start, end="now")["frames"] == 10
    gateway.live(10)
    assert "wrong" not in classes(gateway)


def test_a_range_that_ends_just_before_now_spares_the_running_label(gateway):
    gateway.now = time.monotonic() - 25
    start = gateway.unix_now
    gateway.live(10, labels={"shut": "wrong", "open": "wrong"})
    gateway.teach("default", Label("ajar", duration=600))
    gateway.live(10, doors=["ajar"])
    assert gateway.command("take-back", start=start, end=start + 10.5)["frames"] == 10
    gateway.live(2, doors=["ajar"])
    assert classes(gateway) == {"shut": 100, "open": 100, "ajar": 112}


def test_a_wrong_ranged_label_is_listed_and_taken_back_alone(gateway):
    taught, now = classes(gateway), gateway.now + 1
    gateway.now = now
    gateway.teach("default", Label("shut", start=now - 400, end=now, id="slip"), "page")
    assert classes(gateway)["shut"] == 300
    listing = gateway.command("labels", limit=1)
    (slip,) = listing["labels"]
    assert (listing["total"], slip["sent"]) == (301, pytest.approx(gateway.unix_now, abs=0.01))
    assert [slip[key] for key in ("via", "value", "frames", "label_id")] == [
        "page",
        "shut",
        300,
        "slip",
    ]
    assert slip["end"] - slip["start"] == pytest.approx(299, abs=0.01)

    gateway = gateway.restarted()
    shown = readable({"sent": gateway.command("labels")["labels"][-1]["sent"]}).removeprefix(
        "sent: "
    )
    span = {"start": shown, "end": shown, "sent": True}
    assert gateway.command("take-back", **span)["frames"] == 300
    assert classes(gateway) == taught
    assert gateway.command("labels", start=shown)["labels"][0]["taken_back"] == 300
    gateway.command("take-back", start=0, end="now", undo=True)  # which is another take-back's undo
    assert classes(gateway) == taught
    gateway.command("take-back", **span, undo=True)
    assert classes(gateway)["shut"] == 300


def test_a_running_label_is_one_record_and_ends_when_it_is_taken_back(gateway):
    gateway.now += 1
    gateway.command("label", value="wrong", **{"for": 600})
    for _ in range(2):
        gateway.save()
        gateway.live(10)
    record = gateway.command("labels")["labels"][-1]
    assert (record["via"], record["frames"]) == ("command", 20)
    gateway.command("take-back", start=record["sent"], end=record["sent"], sent=True)
    gateway.live(10)
    assert "wrong" not in classes(gateway)


@pytest.mark.parametrize("saved", [False, True])
def test_a_running_label_is_taken_back_by_its_listed_time_after_the_clock_was_stepped(
    gateway, monkeypatch, saved
):
    gateway.now += 1
    gateway.command("label", value="wrong", **{"for": 600})
    gateway.live(5)
    if saved:
        gateway.save()
    monkeypatch.setattr(time, "time", lambda unix=time.time: unix() + 2)
    gateway.live(5)
    sent = gateway.command("labels")["labels"][-1]["sent"]
    gateway.command("take-back", start=sent, end=sent, sent=True)
    gateway.live(10)
    assert "wrong" not in classes(gateway)


def test_the_same_labels_teach_again_after_a_reset(gateway):
    for _ in range(2):
        gateway.command("reset", task="default")
        gateway.show("open")
        gateway.teach("default", Label("open", id="first"))
        assert classes(gateway) == {"open": 1}


@pytest.mark.parametrize("remedy", ["restore", "take-back", "take-back --sent"])
@pytest.mark.slow
def test_a_relearning_that_forged_messages_caused_is_undone(tmp_path, remedy):
    gateway = Gateway(tmp_path, tasks={"default": TaskSettings(), "other": TaskSettings()})
    gateway.teach("other", Label("day", duration=20))
    gateway.live(1200, labels=True)
    gateway.live(1200)  # a quarantine lasts for at most half the site's age
    name, start = gateway.command("snapshot")["name"], gateway.unix_now + 0.5
    taught = gateway.stored(), gateway.stored("other")
    gateway.faults["best"] = lambda level: level + 5
    gateway.live(200)  # while labels arrive, an offset is not held against a sensor
    assert gateway.state("best")["state"] == "quarantined"
    gateway.live(1000, labels=True)
    gateway.save()
    assert "best.level" not in gateway.stored()[0][1]

    gateway.faults.clear()
    if remedy == "restore":
        gateway.command("restore", name=name)
    else:
        gateway.command("take-back", start=start, end="now", sent="--sent" in remedy)
    assert (gateway.stored(), gateway.stored("other")) == taught
    assert {line.distrusted for _, line in gateway.live(400)} == {()}
    assert members_use(gateway, "best")
    assert gateway.restarted(politely=False).accuracy() == 1


def members_use(gateway, sensor):
    return any(sensor in member["sensors"] for member in gateway.command("members")["members"])


def stick(gateway, frames):
    gateway.faults["best"] = lambda _: 1.5
    gateway.live(frames, doors=THREE)
    assert gateway.state("best")["state"] == "quarantined"


def test_a_restore_takes_back_the_backoff_of_later_faults(gateway):
    name = gateway.command("snapshot")["name"]
    for _ in range(5):
        gateway.faults["best"] = lambda _: -9999  # an error code
        gateway.live(10, doors=THREE)
        gateway.faults.clear()
        gateway.live(40, doors=THREE)
    assert gateway.state("best")["state"] == "probation"
    gateway.command("restore", name=name)
    gateway.live(20, doors=THREE)
    assert (gateway.state("best")["trust"], members_use(gateway, "best")) == (1, True)


def test_a_fault_that_is_open_at_a_restore_hides_no_restored_reading_and_ends_soon(gateway):
    gateway.faults["best"] = lambda _: 1.5  # so that the onset is before the snapshot
    gateway.live(3, labels=True)
    name, taught = gateway.command("snapshot")["name"], gateway.stored()
    for _ in range(5):
        stick(gateway, 80)
        gateway.command("restore", name=name)
        gateway.live(2, doors=THREE)
        assert gateway.state("best")["state"] == "quarantined"  # as it is still stuck
    gateway.faults.clear()
    gateway.live(70, doors=THREE)
    gateway.save()
    assert (gateway.stored(), members_use(gateway, "best")) == (taught, True)


def test_a_restore_masks_a_fault_that_has_ended_though_its_sensor_has_another(gateway):
    gateway.faults["best"] = lambda _: 1.5
    gateway.live(100, labels=True, doors=THREE)
    name = gateway.command("snapshot")["name"]
    gateway.faults.clear()
    gateway.live(100, doors=THREE)
    gateway.save()
    masked = gateway.stored()
    assert "best.level" not in masked[301][1]
    stick(gateway, 100)
    gateway.command("restore", name=name)
    assert gateway.stored() == masked


def test_a_sensor_that_only_the_journal_knows_can_be_forgotten(gateway):
    gateway = gateway.restarted(max_sensors=3)
    gateway.command("forget-sensor", sensor="d")
    assert {name for _, row in gateway.stored() for name in readings_of(row)} == {
        "best.level",
        "b.level",
        "c.level",
    }
    with pytest.raises(Refusal, match="no sensor 'd'"):
        gateway.command("forget-sensor", sensor="d")


def test_a_restored_snapshot_keeps_its_take_backs_and_contradictions(gateway):
    start = gateway.unix_now + 0.5
    gateway.live(400, labels=SWAPPED)
    span = {"start": start, "end": gateway.unix_now + 0.5}
    flooded = gateway.command("snapshot")["name"]
    gateway.command("take-back", **span)
    undo = gateway.command("restore", name=flooded)["undo"]
    assert gateway.accuracy(SWAPPED) == 1
    gateway.command("take-back", **span)
    assert gateway.accuracy(doors=THREE) == 1
    for _ in range(3):  # the first undo snapshot survives further restores
        gateway.command("restore", name=flooded)
    gateway.command("restore", name=undo)
    assert gateway.accuracy(doors=THREE) == 1
    assert gateway.command("take-back", **span, undo=True)["frames"] == 400


def test_classes_are_renamed_and_merged(gateway):
    assert "undo" not in gateway.command("rename-class", old="shut", new="closed")
    assert "undo" in gateway.command("rename-class", old="ajar", new="open")
    assert gateway.accuracy({"shut": "closed", "ajar": "open"}, THREE) == 1
    gateway = gateway.restarted(politely=False)
    assert classes(gateway) == {"closed": 100, "open": 200}
    with pytest.raises(Refusal, match="no class 'shut'"):
        gateway.command("forget-class", name="shut")


def test_a_reset_leaves_a_snapshot_to_go_back_to(gateway):
    undo = gateway.command("reset", task="default")["undo"]
    assert gateway.live(3)[-1][1].reason == "no labels yet"
    gateway = gateway.restarted(politely=False)
    assert classes(gateway) == {}
    gateway.command("restore", name=undo)
    assert gateway.accuracy(doors=THREE) == 1


def test_a_job_that_ran_during_a_reset_brings_nothing_back(tmp_path):
    gateway = Gateway(tmp_path, background=True)
    gateway.live(50, labels=True)
    (job,) = gateway.engine.take_jobs()
    gateway.command("reset", task="default")
    job.run()
    assert gateway.engine.finish(job) == []
    assert gateway.show("open").prediction is None


def test_a_forgotten_sensor_comes_back_as_new_with_none_of_its_readings(gateway):
    gateway.command("forget-sensor", sensor="best")
    gateway.engine.observe("newcomer", {"x": 5.0})  # takes over the column
    gateway.live(3, labels=True)
    assert gateway.state("best")["state"] == "probation"
    assert gateway.accuracy(doors=THREE) > 0.95
    engine = gateway.restarted().engine
    memory, features = engine.task("default")._learners[0].memory, engine._site.registry.features
    held = np.count_nonzero(~np.isnan(memory.values[memory.slots()]), axis=0)
    assert readings_of(dict(zip(features, held, strict=False))) == {
        **dict.fromkeys(["b.level", "c.level", "d.level"], 303),
        **dict.fromkeys(["best.level", "newcomer.x"], 3),
    }


def test_a_quarantine_drops_members_at_once_and_a_release_ends_it(gateway):
    gateway.command("quarantine", sensor="best")
    assert gateway.show("open").distrusted == ("best",)
    votes = gateway.command("explain")["votes"]
    assert {vote["vote"] for vote in votes} == {"open"}
    assert not any("best.level" in vote["readings"] for vote in votes)
    assert gateway.live(600)[-1][1].distrusted == ("best",)
    assert gateway.command("release", sensor="best")["state"] == "trusted"
    gateway.live(30)
    assert members_use(gateway, "best")


def test_a_released_sensor_that_still_lies_is_caught_again(gateway):
    gateway.live(1200, doors=THREE)
    gateway.faults["best"] = lambda _: 1.5
    for _ in range(2):
        gateway.live(200, doors=THREE)
        assert gateway.state("best")["state"] == "quarantined"
        gateway.command("release", sensor="best")


def test_a_decision_on_an_absent_sensor_holds_when_it_returns(gateway):
    gateway.faults["b"] = lambda _: None
    gateway.live(10)
    assert gateway.command("quarantine", sensor="b")["state"] == "absent"
    gateway.faults.clear()
    gateway.live(100)
    assert gateway.state("b")["state"] == "quarantined"


def test_limits_that_cannot_hold_change_nothing(gateway):
    with pytest.raises(Refusal, match="needs at least 13 members"):
        gateway.command("limits", tolerates=12)
    gateway.command("limits", members=3)
    assert gateway.live(2)[-1][1].members == 3
    gateway.command("limits", members=None)
    assert gateway.live(2)[-1][1].members == 10


def test_a_dry_run_counts_what_would_be_taken_back_and_changes_nothing(gateway):
    completed = []
    gateway.bus.subscribe(CommandCompleted, completed.append)
    span = {"start": gateway.unix_now - 99.5, "end": "now"}
    gateway.teach("default", Label("ajar", duration=10**6))
    result = gateway.command("take-back", **span, dry_run=True)
    assert (result["frames"], result["total"]) == (100, 300)
    assert gateway.engine.task("default").running_label(gateway.now)
    assert (len(gateway.stored()), completed) == (300, [])
    assert gateway.command("take-back", **span)["frames"] == 100
    result = gateway.command("take-back", **span, undo=True, dry_run=True)
    assert (result["frames"], result["total"]) == (100, 200)


def test_a_class_whose_frames_were_all_relabelled_is_no_longer_listed(tmp_path):
    gateway = Gateway(tmp_path)
    start = gateway.now
    gateway.live(10, labels={"shut": "typo", "open": "typo"})
    gateway.live(40, labels=True)
    gateway.teach("default", Label("shut", start=start, end=start + 10.5))
    for _ in range(2):
        gateway.live(40)
        assert classes(gateway) == {"shut": 30, "open": 20}
        assert "typo" not in str(gateway.task())
        gateway = gateway.restarted()
