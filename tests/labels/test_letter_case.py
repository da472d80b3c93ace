"""Labels that differ only in letter case are one class, unless both are stored."""

import pytest

from iobt_edge.alarm_settings import AlarmSettings
from iobt_edge.daemon.alarms.condition import Condition
from iobt_edge.protocol import Label
from tests.support.gateway import Gateway
from tests.support.importing import run_import, write_recording

pytestmark = pytest.mark.usefixtures("no_features_from_time")


def test_labels_imports_and_commands_keep_to_the_first_spelling(tmp_path):
    gateway = Gateway(tmp_path / "state")
    for label in "Idle", "idle", "busy":
        gateway.show("shut", label)
    gateway = gateway.restarted()
    gateway.show("shut", "IDLE")
    assert gateway.task()["classes"] == {"Idle": 3, "busy": 1}
    gateway.command("rename-class", old="BUSY", new="idle")
    assert gateway.task()["classes"] == {"Idle": 4}
    gateway.command("rename-class", old="Idle", new="OPEN")
    run_import(gateway, write_recording(tmp_path / "door.csv", rows=20))
    gateway.command("rename-class", old="shut", new="Shut")
    assert gateway.task()["classes"] == {"OPEN": 14, "Shut": 10}

    task = gateway.engine.task("default")
    with gateway.engine.editor.relearning(task):
        gateway.engine.label("default", Label("open", duration=5), gateway.now)
    assert task.classes == ["OPEN"]


def test_stored_classes_stay_apart_until_they_are_merged(tmp_path):
    gateway = Gateway(tmp_path)
    for label in "Idle", "other":
        gateway.show("shut", label)
    gateway.do(gateway.writer.amend(lambda s: s.journal.rename("default", "other", "idle"), []))
    gateway = gateway.restarted()
    for label in "idle", "IDLE", "idle":
        gateway.show("shut", label)
    assert gateway.task()["classes"] == {"Idle": 2, "idle": 3}
    gateway.command("rename-class", old="idle", new="Idle")
    gateway.show("shut", "idle")
    assert gateway.task()["classes"] == {"Idle": 6}


def test_an_alarm_names_its_class_as_a_label_would():
    condition = Condition(AlarmSettings(when="open", raise_after=1), {})
    assert condition.is_met_by("Open", ["Open"])
    assert condition.describe(["Open"]) == "open"
    assert not condition.is_met_by("Open", ["Open", "open"])
    condition.follow_rename("Open", "ajar", ["ajar"])
    assert condition.is_met_by("ajar", ["ajar"])
