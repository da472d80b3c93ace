"""What the page draws of history and of labels, and the moments that it offers."""

import time

import numpy as np
import pytest

from iobt_edge.daemon.bus import BrokerState
from iobt_edge.daemon.web.views.chart import COLUMNS, first_span
from iobt_edge.durations import DAY, HOUR, WEEK
from iobt_edge.protocol import Label
from iobt_edge.settings import TaskSettings
from tests.support.gateway import Gateway
from tests.support.page import page_of


def stretches(page, origin, **view):
    """Each one's label, and its first and last frames in seconds from `origin`."""
    found = page("labelled", **view)["stretches"]
    return [(s["label"], round(s["start"] - origin), round(s["end"] - origin)) for s in found]


def stay(gateway, door, frames, label=None):
    """Returns the Unix times between which the door was so."""
    start = gateway.unix_now
    for _ in range(frames):
        gateway.show(door, label)
    return start, gateway.unix_now


def test_labels_are_drawn_as_they_count_now(tmp_path):
    gateway = Gateway(tmp_path)
    page, origin = page_of(gateway), gateway.unix_now
    stay(gateway, "shut", 10, "shut")
    stay(gateway, "open", 20)
    taught = [("shut", 1, 10)]
    assert stretches(page, origin) == taught  # before they are on disk

    gateway.now += 1
    gateway.teach("default", Label("wrong", start=gateway.now - 25, end=gateway.now - 1))
    assert stretches(page, origin) == [("shut", 1, 5), ("wrong", 6, 30)]
    gateway.command("take-back", start=origin + 14.5, end=origin + 20.5)
    gateway.command("rename-class", old="wrong", new="open")
    assert stretches(page, origin) == [("shut", 1, 5), ("open", 6, 14), ("open", 21, 30)]
    gateway.command("take-back", start=gateway.unix_now - 0.5, end="now", sent=True)
    assert stretches(page, origin) == taught


def test_a_restore_keeps_the_labels_of_the_tasks_that_it_skipped(tmp_path):
    gateway = Gateway(tmp_path, tasks={"default": TaskSettings(), "other": TaskSettings()})
    page, origin = page_of(gateway), gateway.unix_now
    gateway.show("shut", "shut")
    name = gateway.command("snapshot")["name"]
    gateway.show("open", "open")
    gateway.teach("other", Label("day"))
    gateway.command("restore", name=name)
    assert stretches(page, origin) == [("shut", 1, 1)]
    assert stretches(page, origin, task="other") == [("day", 2, 2)]


def test_predictions_labels_plots_and_an_incident_are_there_after_a_restart(tmp_path):
    gateway = Gateway(tmp_path)
    origin = gateway.unix_now
    gateway.live(100, labels=True)
    gateway.faults["b"] = lambda _: None
    stay(gateway, "open", 100)
    gateway.bus.publish(BrokerState("lost", "the connection was lost"))
    outage = stay(gateway, "open", 20)
    gateway = gateway.restarted(after=600)
    page = page_of(gateway)
    stay(gateway, "shut", 20)

    chart = page("chart", span=HOUR)

    def at(values, seconds, grid=chart):
        return values[int((origin + seconds - grid["start"]) / grid["step"])]

    shares = dict(chart["classes"])
    assert [at(shares["open"], seconds) for seconds in (150, 500, 835)] == [1, None, 0]
    assert chart["outages"] == [pytest.approx(outage, abs=0.1, rel=0)]
    best = dict(chart["plots"]["traces"])["best.level"]["mean"]
    assert at(best, 150, chart["plots"]) == pytest.approx(2, abs=0.1)
    assert stretches(page, origin, span=HOUR)[0][:2] == ("shut", 1)
    entries = page("timeline")["entries"]
    assert (["b"], "absent") in [
        (each["subjects"], each["details"].get("state")) for each in entries
    ]


def test_the_page_opens_on_a_span_that_suits_the_age_of_the_site():
    assert [first_span(1, age) for age in (10, 600, 2 * HOUR, WEEK)] == [240, 240, HOUR, DAY]
    assert first_span(60, 10) == HOUR


def test_a_young_site_offers_each_steady_state_once_until_it_is_taught(tmp_path):
    gateway = Gateway(tmp_path)
    page = page_of(gateway)
    assert page("moments")["offered"] == []
    doors = "shut", "open", "shut", "ajar", "open"
    stays = [(door, *stay(gateway, door, 50)) for door in doors]

    def offered():
        """By door. Each moment must lie within one stay."""
        moments = page("moments")["offered"]
        found = {d: m for m in moments for d, a, b in stays if a < m["start"] < m["end"] < b + 1}
        assert len(found) == len(moments)
        return found

    assert offered().keys() == {"shut", "open", "ajar"}
    start, end, _ = offered()["ajar"].values()
    labelled = gateway.command("label", value="ajar", start=start, end=end)
    assert labelled["frames"] >= end - start >= 20  # with the frames at both of its ends
    assert offered().keys() == {"shut", "open"}


def test_a_week_is_drawn_whole_and_its_rare_states_are_found_on_any_day(tmp_path):
    period, day = 30, 2880
    gateway = Gateway(tmp_path, now=time.monotonic() - WEEK - HOUR, period=period)
    page, origin, rng = page_of(gateway), gateway.unix_now, np.random.default_rng(0)
    states = np.arange(7 * day) // 200 % 2
    states[day : day + 60], states[4 * day + 50 : 4 * day + 110] = 2, 3
    levels = np.array([[0, 0, 0], [5, 5, 0], [5, 0, 5], [0, 5, 5]])
    for first in range(0, len(states), 480):
        part = states[first : first + 480]
        times = gateway.now + period * np.arange(1, len(part) + 1)
        values = levels[part] + rng.normal(0, 0.1, (len(part), 3))
        labels = {} if first else {"default": part.astype(str).tolist()}
        gateway.now = float(times[-1])
        gateway.bus.publish(*gateway.engine.feed(["a.x", "b.x", "c.x"], times, values, labels))
        gateway.do(gateway.history.write())

    chart = page("chart", span=WEEK)
    assert len(chart["confidence"]) == COLUMNS
    assert None not in chart["confidence"][1:]
    assert chart["start"] == pytest.approx(origin, abs=chart["step"], rel=0)
    earlier = page("chart", span=HOUR, end=origin + DAY + HOUR / 2)
    assert max(dict(earlier["plots"]["traces"])["c.x"]["mean"]) == pytest.approx(5, abs=0.5)

    held = [
        set(states[int((start - origin) / period) : int((end - origin) / period)].tolist())
        for start, end, why in map(dict.values, page("moments")["offered"])
        if why == "new"
    ]
    assert held == [{3}, {2}]
