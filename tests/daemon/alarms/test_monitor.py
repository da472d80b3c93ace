"""Alarms across crashes, reloads and renamed classes, on a real engine and store."""

import pytest

from iobt_edge.daemon.alarms.events import AlarmChange, AlarmRemoved
from iobt_edge.daemon.alarms.monitor import AlarmMonitor
from iobt_edge.daemon.alarms.saving import WRITE_BURST
from iobt_edge.daemon.bus import SettingsReloaded
from iobt_edge.settings import Settings
from tests.support.gateway import Gateway

pytestmark = pytest.mark.usefixtures("no_features_from_time")

OPEN = {"when": "open", "raise_after": 40, "clear_after": 3}


class Site:
    """A gateway that has been taught a door, with alarms."""

    def __init__(self, folder, **alarms):
        self.gateway = Gateway(folder, tasks={"default": {"hold": 0}})
        self.gateway.live(60, labels=True)
        self.gateway.do(self.gateway.writer.flush())
        self._start(alarms)

    def _start(self, alarms):
        gateway, self.events = self.gateway, []
        gateway.bus.subscribe(AlarmChange | AlarmRemoved, self.events.append)
        settings = Settings(alarms=alarms)
        self.monitor = AlarmMonitor(settings, gateway.engine, gateway.bus, gateway.writer)
        self.monitor.restore()

    def crash(self, **alarms):
        self.gateway = self.gateway.restarted(politely=False)
        self._start(alarms)

    def reload(self, **alarms):
        self.gateway.bus.publish(SettingsReloaded(Settings(alarms=alarms)))

    def show(self, door, frames):
        """The first alarm, after these frames and the writes that fall due in them."""
        for _ in range(frames):
            self.gateway.show(door)
            self.gateway.save()
        return self.monitor.states()[0]


def test_a_crash_loses_neither_the_counted_time_nor_the_state(tmp_path):
    site = Site(tmp_path, a=OPEN, old=OPEN)
    assert site.show("open", 35).state == "clear"
    site.crash(a=OPEN)
    removed, first = site.events
    assert (type(removed), removed.name, first.state) == (AlarmRemoved, "old", "unknown")
    raised = site.show("open", 15)
    assert raised.state == "raised"
    assert site.gateway.unix_now - 15 < raised.time < site.gateway.unix_now + 1

    site.crash(a=OPEN)
    (first,) = site.events
    assert (first.state, first.since, bool(first.reason)) == ("raised", raised.since, True)
    assert site.show("shut", 10).state == "clear"
    site.crash(a=OPEN)
    assert site.events[0].state == "unknown"


def test_a_reload_keeps_a_raised_alarm_until_its_new_condition_clears_it(tmp_path):
    site = Site(tmp_path, a=OPEN)
    site.show("open", 10)
    site.reload(a=OPEN | {"raise_after": 10})
    raised = site.show("open", 2)
    site.reload(a=OPEN | {"when": "shut"}, b=OPEN)
    edited, added = site.monitor.states()
    assert (edited.state, edited.since, edited.condition) == ("raised", raised.since, "shut")
    assert (added.name, added.state) == ("b", "unknown")
    assert site.show("open", 5).state == "clear"


def test_it_follows_a_class_through_a_rename_a_crash_a_merge_and_its_undoing(tmp_path):
    quick = OPEN | {"raise_after": 3}
    site = Site(tmp_path, a=quick)
    raised = site.show("open", 8)
    site.gateway.command("rename-class", old="open", new="wide")
    site.show("open", 8)
    site.crash(a=quick)
    alarm = site.show("open", 8)
    assert (alarm.since, alarm.reason) == (raised.since, None)
    assert alarm.condition == "open (renamed wide)"

    site.gateway.command("rename-class", old="wide", new="open")
    undo = site.gateway.command("rename-class", old="open", new="shut")["undo"]
    assert site.monitor.states()[0].condition == "open (renamed shut)"
    site.gateway.command("restore", name=undo)
    assert site.show("shut", 10).state == "clear"

    site.show("open", 8)
    site.gateway.command("forget-class", name="open")
    alarm = site.show("shut", 12)
    assert (alarm.state, bool(alarm.reason)) == ("raised", True)


def test_an_alarm_that_flaps_is_seldom_written(tmp_path):
    site, sizes = Site(tmp_path, a={"when": "open", "raise_after": 0}), set()
    for door in ["open", "shut"] * 50:
        site.show(door, 1)
        sizes.add(site.gateway.writer.store.written)
    assert len(site.events) > 90
    assert WRITE_BURST <= len(sizes) <= WRITE_BURST + 2
