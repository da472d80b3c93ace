"""An engine with the daemon's state writer and commands, on a state folder and with no broker."""

import asyncio
import random
import sqlite3
import time
from contextlib import closing
from math import isnan
from types import SimpleNamespace

from iobt_edge.control.schema import COMMANDS
from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.commands.reload import restore_overrides
from iobt_edge.daemon.commands.runner import CommandRunner
from iobt_edge.daemon.history.events import EventRecorder
from iobt_edge.daemon.history.labelling import PastLabeller
from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.publish.site import SitePublisher
from iobt_edge.daemon.topics import Topics
from iobt_edge.engine import Engine
from iobt_edge.events import Event, Prediction
from iobt_edge.protocol import Label
from iobt_edge.settings import Settings
from iobt_edge.store.store import Store

NOISE = {"best": 0.05, "b": 0.15, "c": 0.15, "d": 0.15}
LEVELS = {"shut": 1.0, "open": 2.0, "ajar": 3.0}


def strict_bus(take_entries=list):
    """An event bus on which a subscriber's exception fails the test."""

    def reraise(step, exc_info):
        raise exc_info

    return EventBus(take_entries, SimpleNamespace(add=reraise))


class Gateway:
    """Frames are a second apart, on a clock that starts a day ago.

    The writer has a separate clock, which a test advances by adding to `ahead`.
    """

    def __init__(self, folder, background=False, now=None, **options):
        folder.mkdir(exist_ok=True)
        self.folder, self.events, self.faults, self.ahead = folder, [], {}, 0.0
        self.now, self._rng = now or time.monotonic() - 86_400, random.Random(0)
        self._options = {"background": background, **options}
        self._loop = asyncio.new_event_loop()
        settings = Settings(state_dir=folder, **options)
        self.engine = engine = Engine(settings, background, journal=True)
        self.bus = bus = strict_bus(engine.take_entries)
        bus.subscribe(Event, self.events.append)
        site = SitePublisher(bus, Outbox(), Topics("hall", "sensors"))
        self.writer = StateWriter(settings, engine, bus, lambda: time.monotonic() + self.ahead)
        self.clock_step = 0.0  # of the Unix clock, as history sees it
        self.history = history = SiteHistory(
            settings, engine, bus, lambda: self.now, lambda: clock_offset() + self.clock_step
        )
        self._past = PastLabeller(engine, bus, history, self.writer, settings.period, self._pause)
        parts = engine, bus, self.writer, history
        self.commands = CommandRunner(
            settings, None, *parts, dict, lambda: site.latest, self._label
        )
        history.open()
        self.writer.restore()
        history.start()
        EventRecorder(bus, history)
        restore_overrides(self.commands)

    def do(self, work):
        self.bus.publish()  # the journal entries of a test's direct calls on the engine
        return self._loop.run_until_complete(work)

    def command(self, name, /, **fields):
        command = COMMANDS[name]
        return self.do(self.commands.run(command, command.validate(fields)))

    def teach(self, task, label, via="topic"):
        self.bus.publish(*self.engine.label(task, label, self.now, via))

    async def _label(self, task, label, via):
        if label.start is None:
            return self.teach(task, label, via)
        return await self._past.teach(task, label, via)

    async def _pause(self):
        await asyncio.sleep(0)

    def stop(self):
        self.do(self.history.close())
        self.do(self.writer.close())

    def restarted(self, politely=True, after=0, **settings):
        """The next run, `after` so many seconds. One that does not end `politely` saves no more."""
        if politely:
            self.stop()
        self.abandon()
        return Gateway(self.folder, now=self.now + after, **self._options | settings)

    def abandon(self):
        self.writer.store.close()
        self._loop.close()

    def save(self):
        """Write what is due, and wait for any snapshot that this starts."""
        self.do(self.writer.save_if_due())
        if (snapshot := self.writer.snapshots.task) and not snapshot.done():
            self.do(snapshot)

    @property
    def unix_now(self):
        return self.now + time.time() - time.monotonic()

    def show(self, door, label=None):
        """One frame. A sensor's fault is a function of its reading; None is silence."""
        self.now += 1
        for sensor, noise in NOISE.items():
            level = self.faults.get(sensor, float)(self._rng.gauss(LEVELS[door], noise))
            if level is not None:
                self.engine.observe(sensor, {"level": level}, self.now)
        self.bus.publish(*(events := self.engine.tick(self.now)))
        if label is not None:
            self.teach("default", Label(label))
        return next(event for event in events if isinstance(event, Prediction))

    def live(self, frames, labels=None, doors=("shut", "open")):
        """Each door and its prediction, in short runs. `labels` names each door, or is True."""
        shown = [doors[frame // 5 % len(doors)] for frame in range(frames)]
        return [
            (door, self.show(door, door if labels is True else labels and labels[door]))
            for door in shown
        ]

    def accuracy(self, names=None, doors=("shut", "open")):
        results = self.live(60, doors=doors)[20:]
        return sum(line.prediction == (names or {}).get(door, door) for door, line in results) / 40

    def task(self):
        """The default task, as `status` shows it."""
        return self.command("status")["tasks"]["default"]

    def state(self, sensor):
        return next(each for each in self.command("sensors") if each["sensor"] == sensor)

    def stored(self, task="default"):
        """The label and the readings, by feature, of each active example on disk."""
        with closing(Store.frozen(self.folder / "state.db")) as store:
            return [
                (
                    label,
                    {name: x for name, x in zip(block.features, row, strict=True) if not isnan(x)},
                )
                for block in store.journal.read(task, None)
                for label, row in zip(block.examples["label"], block.values.tolist(), strict=True)
            ]

    def sql(self, query):
        with closing(sqlite3.connect(self.folder / "state.db")) as db:
            return db.execute(query).fetchall()
