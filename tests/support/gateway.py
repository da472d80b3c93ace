"""An engine with its keeper and steward, on a state folder and with no broker."""

import asyncio
import random
import sqlite3
import time
from contextlib import closing

from iobt_edge.daemon.commands.handlers import Steward
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.engine import Engine
from iobt_edge.events import Prediction
from iobt_edge.protocol import Label
from iobt_edge.settings import Settings

NOISE = {"best": 0.05, "b": 0.15, "c": 0.15, "d": 0.15}
LEVELS = {"shut": 1.0, "open": 2.0, "ajar": 3.0}


class Gateway:
    """Frames are a second apart, on a clock that starts a day ago."""

    def __init__(self, folder, background=False, **settings):
        folder.mkdir(exist_ok=True)
        self.folder, self.events, self.faults = folder, [], {}
        self.now, self._rng = time.monotonic() - 86_400, random.Random(0)
        self._options = {"background": background, **settings}
        self._loop = asyncio.new_event_loop()
        own = Settings(state_dir=folder, **settings)
        self.engine = Engine(own, background, journal=True)
        self.keeper = StateWriter(own, self.engine, self.events.extend)
        self.steward = Steward(own, self.engine, self.keeper, self.events.extend)

    def do(self, work):
        return self._loop.run_until_complete(work)

    def restarted(self, politely=True, **settings):
        """The next run. One that does not end `politely` saves nothing more."""
        if politely:
            self.do(self.keeper._close())
        self.keeper._vault.close()
        self._loop.close()
        return Gateway(self.folder, **self._options | settings)

    def save(self):
        self.do(self.keeper._save_what_is_due())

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
        self.events += (events := self.engine.tick(self.now))
        if label is not None:
            self.events += self.engine.label("default", Label(label), self.now)
        return next(event for event in events if isinstance(event, Prediction))

    def live(self, frames, labels=None, doors=("shut", "open")):
        """The predictions for doors in short runs. `labels` names each door, or is True."""
        said = []
        for frame in range(frames):
            door = doors[frame // 5 % len(doors)]
            said.append(
                (door, self.show(door, door if labels is True else labels and labels[door]))
            )
        return said

    def accuracy(self, names=None, doors=("shut", "open")):
        said = self.live(60, doors=doors)[20:]
        return sum(line.prediction == (names or {}).get(door, door) for door, line in said) / 40

    def state(self, sensor):
        return next(own for own in self.steward.sensors() if own["sensor"] == sensor)

    def sql(self, query):
        with closing(sqlite3.connect(self.folder / "state.db")) as db:
            return db.execute(query).fetchall()
