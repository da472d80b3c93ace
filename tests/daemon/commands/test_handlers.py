"""Every command, through `ctl`, a real broker and a real daemon."""

import signal
import time

import pytest

from iobt_edge.control.schema import COMMANDS
from iobt_edge.daemon.commands.runner import HANDLERS
from tests.support.daemon import NODE, ROOT
from tests.support.requests import Ctl
from tests.support.site import LABEL, Site


@pytest.fixture
def ctl(broker, tmp_path):
    return Ctl("--broker", broker.url, "--node", NODE, "--state-dir", tmp_path)


def task(ctl):
    return ctl("status")["tasks"]["default"]


def sensors(ctl):
    return {sensor["sensor"]: sensor for sensor in ctl("sensors")}


def test_each_command_has_a_handler():
    assert HANDLERS.keys() == COMMANDS.keys()


def test_an_operator_inspects_a_site_and_overrules_it(online, probe, ctl, tmp_path):
    online(state_dir=tmp_path)
    site = Site(probe)
    assert ctl.text("sensors") == "none\n"
    site.teach(100)
    site.show_until(lambda prediction: prediction["members"] and "best" in site.sensors_in_use())
    assert "best.level" in ctl.text("members")
    assert "best.level=" in ctl.text("explain")
    assert "kind: classification" in ctl.text("status")
    assert "it has" in ctl.error("forget-class", "ajar")
    assert "default" in ctl.error("members", "--task", "door")

    ctl("quarantine", "best", "--note", "loose cable")
    assert "loose cable" in ctl.text("sensors")
    site.show_until(lambda p: "best" in p["distrusted"] and "best" not in site.sensors_in_use())
    ctl("pin", "best")
    assert sensors(ctl)["best"].items() >= {"state": "trusted", "decision": "pin"}.items()
    ctl("release", "best")
    assert sensors(ctl)["best"]["decision"] is None
    site.silent.add("idle")
    ctl("forget-sensor", "idle")
    assert set(sensors(ctl)) == {"best", "second", "third"}

    ctl("limits", "--members", "3", "--budget-bytes", "1e6")
    site.show_until(lambda _: len(site.latest("selection/default")["members"]) == 3)
    assert ctl("limits", "--members", "null")["overridden"] == ["budget_bytes"]
    assert "at least 20 members" in ctl.error("limits", "--tolerates", "19")
    assert ctl("reselect") == {"task": "default"}

    ctl("pause")
    probe.publish(LABEL, "ajar")
    assert probe.wait(f"{ROOT}/refusal")["cause"] == "paused"
    ctl("resume")
    ctl("rename-class", "open", "73.0")
    site.show_until(lambda prediction: prediction["prediction"] == "73")

    (latest,) = ctl("labels", "--limit", "1")["labels"]
    assert latest["via"] == "topic"
    assert ctl("take-back", "--sent", latest["sent"], latest["sent"])["frames"] == 1
    taken = ctl("take-back", "1h", "now")
    assert taken["frames"] > 50
    assert task(ctl)["frames"] == 0
    ctl("take-back", taken["start"], taken["end"], "--undo")
    site.show_until(lambda prediction: prediction["prediction"] == "73")
    ctl("forget-class", "73")
    assert [name for name, frames in task(ctl)["classes"].items() if frames] == ["shut"]
    undo = ctl("reset", "--task", "default")["undo"]
    site.show_until(lambda prediction: prediction["prediction"] is None)
    ctl("restore", undo, "--task", "default")
    assert task(ctl)["classes"]["shut"] > 20


def test_a_restore_undoes_a_flood_of_wrong_labels(online, probe, ctl, tmp_path):
    online(state_dir=tmp_path, env={"IOBT_EDGE_TASKS__DEFAULT__MEMORY": "256"})
    site = Site(probe)
    site.teach(100)
    name = ctl("snapshot")["name"]
    for _ in range(10):
        site.teach(100, labels={"open": "shut", "shut": "open"})
        if (accuracy := site.accuracy()) < 0.3:
            break
    assert accuracy < 0.3

    assert name in ctl.text("snapshots")
    ctl("restore", name)
    site.show_until(lambda prediction: prediction["members"])
    assert site.accuracy(60) >= 0.85


def test_a_reload_applies_what_it_can_and_then_labels_must_be_signed(online, probe, ctl, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("")
    daemon = online("--config", str(config), state_dir=tmp_path)
    site = Site(probe)

    config.write_text('signed_labels = true\nseed = "hunter2"')
    assert "has a mistake (seed), so nothing was changed" in ctl.error("reload")
    daemon.send_signal(signal.SIGHUP)
    daemon.wait_for_log("config not reloaded")
    assert not ctl("status")["signed_labels"]

    config.write_text("signed_labels = true\nseed = 5\n[tasks.default]\nmembers = 4")
    assert ctl("reload") == {
        "applied": ["signed_labels", "tasks.default.members"],
        "needs_restart": ["seed"],
    }
    assert task(ctl)["limits"]["members"] == 4
    site.show("open", label="forged")
    assert "signed" in probe.wait(f"{ROOT}/refusal")["reason"]

    start = time.time()
    for _ in range(40):
        site.show("shut")
    ctl("label", "shut", "--start", start, "--end", "now", "--label-id", "a")
    site.show("open")
    ctl("label", "open", "--for", "10m")
    for _ in range(40):
        site.show("open")
    ctl("label", "null")
    site.show_until(lambda prediction: prediction["prediction"] == "shut")
    assert site.accuracy(of="vote") >= 0.85
    assert set(task(ctl)["classes"]) == {"open", "shut"}

    config.write_text("seed = 5\n[tasks.default]\nmembers = 4")
    daemon.wait_for_log("config reloaded")
    daemon.send_signal(signal.SIGHUP)
    logged = daemon.wait_for_log("config reloaded")
    assert (logged["applied"], logged["needs_restart"]) == (["signed_labels"], ["seed"])
    assert "hunter2" not in "".join([*daemon.lines, str(dict(probe.heard))])
