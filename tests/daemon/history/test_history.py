"""What history keeps, and what can be done with it, on an engine with no broker."""

import asyncio
import csv
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from iobt_edge.cli.main import main
from iobt_edge.daemon.history import labelling
from iobt_edge.history import outputs
from iobt_edge.history.series import GREATEST, LEAST
from iobt_edge.protocol import Label, Refusal
from tests.support.gateway import Gateway


def spell(gateway, door, frames):
    """Show one state of the door, and return its range as a label's arguments."""
    start = gateway.unix_now + 1
    for _ in range(frames):
        gateway.show(door)
    return {"value": door, "start": start, "end": gateway.unix_now}


def write(gateway):
    gateway.do(gateway.history.write())


def events(gateway, **only):
    return gateway.command("events", **only)["events"]


def stored(gateway):
    gateway.do(gateway.writer.flush())
    return gateway.stored()


def test_a_range_from_before_a_restart_teaches_just_what_it_would_have_at_the_time(tmp_path):
    def eventful(gateway):
        spell(gateway, "shut", 40)
        write(gateway)
        start = spell(gateway, "open", 60)["start"]
        for level in 9, 2:  # a pulse within one frame
            gateway.engine.observe("b", {"level": level}, gateway.now)
        gateway.faults["c"] = lambda _: None
        spell(gateway, "open", 30)
        gateway.faults.clear()
        return spell(gateway, "open", 60) | {"start": start}

    at_once, later = Gateway(tmp_path / "at once"), Gateway(tmp_path / "later")
    at_once.command("label", **eventful(at_once))
    label = eventful(later)
    later = later.restarted(after=500)
    assert later.command("label", **label) | {"task": 0} == {
        "task": 0,
        "value": "open",
        "frames": 150,
        "missing": [],
    }
    assert len(stored(later)) == 150
    assert "best.level.spread_8s" in stored(later)[0][1]
    for (_, expected), (_, actual) in zip(stored(at_once), stored(later), strict=True):
        assert actual == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_features_from_time_take_almost_no_room(tmp_path):
    gateway = Gateway(tmp_path)
    spell(gateway, "shut", 20)
    write(gateway)
    spell(gateway, "open", 600)
    write(gateway)
    with closing(sqlite3.connect(tmp_path / "history.db")) as db:
        (size,) = db.execute("SELECT max(length(data)) FROM blocks").fetchone()
    assert size < 2 * 600 * 4 * 4  # twice the readings of four channels, which have 120 features


def test_a_site_is_taught_from_its_past_alone_and_told_what_had_no_frames(tmp_path):
    gateway = Gateway(tmp_path, history=16)
    labels = [spell(gateway, door, 25) for door in ("shut", "open") * 4]
    gateway = gateway.restarted(after=300)
    after = spell(gateway, "open", 25)
    for label in labels[:-1]:
        assert gateway.command("label", **label)["frames"] == 25
    across = gateway.command("label", **after | {"start": labels[-1]["start"]})
    assert across["frames"] == 50
    downtime = {"start": labels[-1]["end"], "end": after["start"]}
    assert across["missing"] == [pytest.approx(downtime, abs=0.01)]
    assert gateway.accuracy() > 0.9
    assert gateway.command("labels")["total"] == 8


def test_a_range_with_no_frames_is_refused_and_changes_nothing(tmp_path):
    gateway = Gateway(tmp_path)
    first = spell(gateway, "shut", 10)
    gateway = gateway.restarted(after=300)
    spell(gateway, "shut", 10)
    for shift, cause in (-100, "too_old"), (100, "no_frames"):
        span = {key: first[key] + shift for key in ("start", "end")}
        with pytest.raises(Refusal) as refused:
            gateway.command("label", value="ajar", label_id="x", **span)
        assert refused.value.cause == cause
    assert gateway.task()["classes"] == {}
    assert gateway.command("label", **first, label_id="x")["frames"] == 10
    assert gateway.command("label", **first, label_id="x")["frames"] == 0


def test_a_value_for_one_instant_gets_the_next_frame(tmp_path):
    gateway = Gateway(tmp_path, kind="regression")
    instant = spell(gateway, "shut", 30)["start"] + 10.4
    gateway = gateway.restarted()
    assert gateway.command("label", value=7.5, start=instant, end=instant)["frames"] == 1
    assert gateway.command("labels")["labels"][0]["start"] == pytest.approx(instant + 0.6, abs=0.01)


def test_a_very_long_range_is_thinned_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "MAX_FRAMES", 50)
    gateway = Gateway(tmp_path)
    response = gateway.command("label", **spell(gateway, "shut", 500))
    assert response["frames"] in (50, 51)
    assert response["missing"] == []
    stored(gateway)
    assert set(np.diff(np.ravel(gateway.sql("SELECT seq FROM examples")))) <= {9, 10}


def test_frames_after_a_crash_are_not_mistaken_for_those_before(tmp_path):
    gateway = Gateway(tmp_path)
    before = spell(gateway, "shut", 50)
    write(gateway)
    gateway = gateway.restarted(politely=False)
    for label in spell(gateway, "open", 50), before:
        gateway.command("label", **label)
    assert gateway.task()["classes"] == {"open": 50, "shut": 50}
    assert events(gateway, kind="start")[-1]["details"]["after"] == "crash"


def test_the_readings_of_a_past_fault_or_a_forgotten_sensor_do_not_teach(tmp_path):
    gateway = Gateway(tmp_path)
    spell(gateway, "shut", 60)
    gateway.faults["b"] = lambda _: 1.0
    spell(gateway, "shut", 10)
    label = spell(gateway, "shut", 60)
    gateway.faults.clear()
    spell(gateway, "shut", 100)
    assert gateway.state("b")["state"] == "trusted"
    gateway.command("forget-sensor", sensor="c")
    spell(gateway, "shut", 5)
    gateway = gateway.restarted()
    gateway.command("label", **label)
    assert {name.partition(".")[0] for _, row in stored(gateway) for name in row} == {"best", "d"}


def test_frames_from_before_a_sensor_was_renamed_teach_under_its_new_name(tmp_path):
    gateway = Gateway(tmp_path)
    spell(gateway, "shut", 5)
    label = spell(gateway, "open", 20)
    gateway.command("rename-sensor", old="b", new="hall")
    assert gateway.command("label", **label)["frames"] == 20
    for _, row in stored(gateway):
        assert {"hall.level", "hall.level.mean_8s"} <= row.keys()
        assert "b.level" not in row


def test_a_past_frame_teaches_the_context_that_it_was_in(tmp_path):
    gateway = Gateway(
        tmp_path, tasks={"default": {"context": "mode", "contexts": ["day", "night"]}}
    )
    gateway.engine.set_context("default", "night")
    start = spell(gateway, "open", 3)["start"]
    gateway.engine.set_context("default", "day")
    label = spell(gateway, "open", 2) | {"start": start}
    gateway = gateway.restarted()
    gateway.command("label", **label)
    stored(gateway)
    assert np.ravel(gateway.sql("SELECT context FROM examples")).tolist() == [
        *["night"] * 3,
        *["day"] * 2,
    ]


def test_an_incident_and_a_past_prediction_are_explained_after_a_restart(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(100, labels=True)
    spell(gateway, "shut", 10)
    opened = spell(gateway, "open", 10)
    gateway.faults["b"], onset = lambda _: -9999.0, gateway.unix_now + 1
    spell(gateway, "open", 30)
    gateway = gateway.restarted(after=60)
    gateway.live(20)

    (incident,) = (
        e for e in events(gateway, subject="b") if e["details"]["state"] == "quarantined"
    )
    assert "-9999" in incident["details"]["reason"]
    assert incident["details"]["onset"] == pytest.approx(onset, abs=0.01)
    stop, start = (events(gateway, kind=kind)[-1] for kind in ("stop", "start"))
    assert start["details"] == {"after": "stop", "since": pytest.approx(stop["time"], abs=0.01)}
    assert start["time"] - stop["time"] == pytest.approx(60, abs=0.01)

    explained = gateway.command("explain", at=opened["end"])
    assert (explained["prediction"], explained["rival"]) == ("open", "shut")
    assert explained["time"] == pytest.approx(opened["end"], abs=0.01)
    assert {vote["vote"] for vote in explained["votes"]} == {"open"}
    assert explained["change"]["since"] == pytest.approx(opened["start"], abs=2)
    assert explained["change"]["why"]
    with pytest.raises(Refusal, match="no frame"):
        gateway.command("explain", at=stop["time"] + 30)


def test_the_time_since_the_latest_frame_is_explained_by_that_frame(tmp_path):
    gateway = Gateway(tmp_path)
    latest = spell(gateway, "shut", 5)["end"]
    assert gateway.command("explain", at=latest + 0.9)["time"] == pytest.approx(latest, abs=0.01)
    with pytest.raises(Refusal, match="no frame"):
        gateway.command("explain", at=latest + 2)


def test_the_change_that_began_a_class_is_found_after_the_class_is_renamed(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(100, labels=True)
    spell(gateway, "shut", 10)
    opened = spell(gateway, "open", 10)
    gateway.command("rename-class", old="open", new="wide")
    explained = gateway.command("explain", at=opened["end"])
    assert explained["prediction"] == "wide"
    assert explained["change"]["since"] == pytest.approx(opened["start"], abs=2)


def test_events_are_found_by_the_name_that_a_sensor_sends_or_the_one_in_outputs(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.engine.observe("hall.door", {"level": 1.0}, gateway.now)
    gateway.show("shut")
    for name in "hall.door", "hall%2Edoor":
        assert [event["subject"] for event in events(gateway, subject=name)] == ["hall%2Edoor"]


@pytest.mark.parametrize("span", [900, 6 * 3600])  # from frames, and from summaries
def test_a_series_has_classes_readings_and_downtime_under_todays_names(tmp_path, span):
    gateway = Gateway(tmp_path)
    gateway.live(100, labels=True)
    write(gateway)
    spell(gateway, "shut", 200)
    gateway = gateway.restarted(after=0.8 * span - 500)
    gateway.command("rename-class", old="shut", new="closed")
    spell(gateway, "open", 200)
    now = gateway.unix_now
    series = gateway.do(gateway.history.series(now - span, now, 180, ["best.level"]))

    shares, level = series.class_shares("default"), series.of("best.level")
    down = (series.starts > now - 0.8 * span + 301) & (series.ends < now - 201)
    assert shares.keys() == {"open", "closed"}
    assert np.isnan(series.values[down]).all()
    assert not np.isnan(level[series.starts > now - 199]).any()
    last_before = np.flatnonzero(down)[0] - 2
    assert (shares["closed"][last_before] > 0.7, shares["open"][-1] > 0.9) == (True, True)
    assert series.of("best.level", LEAST)[-1] < level[-1] < series.of("best.level", GREATEST)[-1]
    assert level[-1] == pytest.approx(2, abs=0.1)
    assert series.of(outputs.column("default", outputs.CONFIDENCE))[-1] > 0.3


def test_a_task_whose_name_ends_in_class_has_no_number_where_it_predicted_none(tmp_path):
    gateway = Gateway(tmp_path, tasks={"default": {}, "wear_class": {"kind": "regression"}})
    start = spell(gateway, "shut", 10)["start"]
    for _ in range(30):
        gateway.show("open")
        gateway.teach("wear_class", Label(7.0))
    series = gateway.do(gateway.history.series(start, gateway.unix_now, 8))
    numbers = series.of(outputs.column("wear_class", outputs.NUMBER))
    assert np.isnan(numbers[0])
    assert numbers[-1] == pytest.approx(7)


@pytest.mark.parametrize("step", [-3600, 3 * 10**7, -1.7e9])
def test_a_step_of_the_clock_moves_history_and_loses_none(tmp_path, step):
    gateway = Gateway(tmp_path)
    first = spell(gateway, "shut", 20)
    write(gateway)
    gateway.clock_step = step
    spell(gateway, "open", 20)
    write(gateway)

    async def times():
        blocks = gateway.history.blocks_from(first["start"] + step - 0.5)
        return np.concatenate([block.named.frames.times async for block in blocks])

    assert gateway.do(times()) == pytest.approx(first["start"] + step + np.arange(40), abs=0.01)
    assert gateway.history.since == pytest.approx(first["start"] + step, abs=0.01)


def test_old_history_expires_and_a_shorter_setting_applies_at_once(tmp_path):
    gateway = Gateway(tmp_path, history_days=300 / 86_400)
    for _ in range(10):
        spell(gateway, "shut", 50)
        write(gateway)
    assert 300 <= gateway.unix_now - gateway.history.since < 351
    gateway = gateway.restarted(history_days=100 / 86_400)
    assert 100 <= gateway.unix_now - gateway.history.since < 151


def test_switched_off_it_leaves_no_file_and_still_reaches_back_in_ram(tmp_path):
    gateway = Gateway(tmp_path, history=8).restarted(history_days=0)
    label = spell(gateway, "shut", 30)
    write(gateway)
    assert gateway.command("label", **label)["frames"] == 30
    assert not list(tmp_path.glob("history*"))


def test_a_site_that_is_too_fast_for_the_budget_is_thinned_evenly_and_says_so(tmp_path):
    gateway = Gateway(tmp_path, write_budget=1.5, history=8)
    spell(gateway, "shut", 1)
    label = spell(gateway, "shut", 1200)
    write(gateway)
    health = gateway.history.health()
    assert health["resolution"] > 1
    assert health["written_bytes"] <= 0.05 * 1.5e6
    response = gateway.command("label", **label)
    assert response["missing"] == []
    assert response["frames"] == pytest.approx(1200 / health["resolution"], abs=9)


@pytest.mark.parametrize("damage", ["header", "cut", "block"])
def test_damage_costs_only_history(tmp_path, damage):
    gateway, path = Gateway(tmp_path), tmp_path / "history.db"
    gateway.live(100, labels=True)
    gateway.stop()
    gateway.abandon()
    if damage == "block":
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE blocks SET data = substr(data, 2)")
    else:
        path.write_bytes(path.read_bytes()[:5000] if damage == "cut" else b"?" * 9000)
    gateway = Gateway(tmp_path, now=gateway.now)
    assert gateway.accuracy() > 0.9
    label = spell(gateway, "ajar", 10)
    gateway = gateway.restarted()
    assert gateway.command("label", **label)["frames"] == 10
    assert gateway.do(gateway.history.block_from(0)).start > label["start"] - 62
    assert (tmp_path / "history.damaged.db").exists() == (damage != "block")


def test_a_file_that_is_deleted_while_the_daemon_runs_is_begun_again(tmp_path):
    gateway = Gateway(tmp_path)
    spell(gateway, "shut", 10)
    write(gateway)
    (tmp_path / "history.db").unlink()
    label = spell(gateway, "open", 10)
    write(gateway)
    assert gateway.history.health()["ok"]
    assert gateway.history.since == pytest.approx(label["start"], abs=0.01)
    assert gateway.restarted().command("label", **label)["frames"] == 10


def test_a_read_that_is_cancelled_by_a_stop_costs_no_frames(tmp_path):
    gateway = Gateway(tmp_path)
    spell(gateway, "shut", 10)
    gateway.command("rename-sensor", old="b", new="hall")  # which the next read must write first
    label = spell(gateway, "open", 10)

    async def cancel_a_read():
        read = asyncio.create_task(gateway.history.events())
        for _ in range(2):
            await asyncio.sleep(0)
            read.cancel()

    gateway.do(cancel_a_read())
    gateway = gateway.restarted()
    assert gateway.command("label", **label)["frames"] == 10
    assert events(gateway, kind="start")[-1]["details"]["after"] == "stop"


def test_history_gives_way_on_a_disk_that_is_nearly_full(tmp_path, monkeypatch):
    gateway = Gateway(tmp_path)
    for _ in range(4):
        spell(gateway, "shut", 300)
        write(gateway)
    size, since = (tmp_path / "history.db").stat().st_size, gateway.history.since
    monkeypatch.setattr("iobt_edge.history.database.DISK_RESERVE", 2**60)
    for _ in range(4):
        label = spell(gateway, "open", 300)
        write(gateway)
    assert (tmp_path / "history.db").stat().st_size <= size + 8192
    assert since < gateway.history.since <= label["start"] + 0.01


def test_an_export_of_all_history_has_the_labels_and_can_be_replayed(tmp_path, capsys):
    gateway, file = Gateway(tmp_path), str(tmp_path / "all.csv")
    start = spell(gateway, "shut", 30)["end"] - 9.5
    gateway.show("open")
    gateway.teach("default", Label("open"))
    end = spell(gateway, "open", 30)["start"] + 8.5
    gateway.stop()
    span = ["--start", str(start), "--end", str(end)]
    assert main(["state", "export", file, "--all", *span, "--state-dir", str(tmp_path)]) == 0
    assert "Wrote 20 frames" in capsys.readouterr().out
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [*rows[0]] == ["time", "b.level", "best.level", "c.level", "d.level", "label"]
    assert [row["label"] for row in rows] == [""] * 10 + ["open"] + [""] * 9
    assert [round(float(row["best.level"])) for row in rows] == [1] * 10 + [2] * 10
    assert main(["replay", file]) == 0
