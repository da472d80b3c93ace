"""The time from losing the most used sensor to a full ensemble, against refitting a forest."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from bench.daemon import MEMORY, SENSORS
from bench.load import PERIOD
from bench.plant import Plant
from bench.run import BenchmarkError, Run
from bench.table import Faster, Row
from iobt_edge.engine import Engine
from iobt_edge.events import Event, Prediction, Selection
from iobt_edge.protocol import DEFAULT_TASK
from iobt_edge.settings import EngineSettings, TaskSettings

CHANNELS = 10
BLOCK = 64  # frames that are learned between checks for jobs
MAX_FRAMES = 100  # that healing may take


class HealingTrial:
    """A trained engine, driven as the daemon does: frames by the clock, and jobs in a thread."""

    def __init__(self) -> None:
        self._plant = plant = Plant(SENSORS, CHANNELS)
        self._engine = engine = Engine(EngineSettings(period=PERIOD), background=True)
        self.values, self.labels = plant.frames(MEMORY)
        times = PERIOD * np.arange(MEMORY)
        for start in range(0, MEMORY, BLOCK):
            rows = slice(start, start + BLOCK)
            labels = {DEFAULT_TASK: self.labels[rows]}
            engine.feed(plant.features, times[rows], self.values[rows], labels)
            for job in engine.take_jobs():
                job.run()
                engine.finish(job)
        if (held := engine.task(DEFAULT_TASK).class_sizes().sum()) < MEMORY:
            raise BenchmarkError(f"memory holds only {held:,} frames")
        members = engine.selection(DEFAULT_TASK).members
        uses = Counter(sensor for member in members for sensor in member.sensors)
        self.lost, self.broken = uses.most_common(1)[0]
        self.left = [not feature.startswith(f"{self.lost}.") for feature in plant.features]
        self._frames = enumerate(map(plant.readings, plant.frames(MAX_FRAMES)[0]), MEMORY)

    def heal(self) -> tuple[float, int]:
        """Lose the sensor. Returns milliseconds to heal, and frames without a prediction."""
        self._engine.lose(self.lost)
        started = due = time.perf_counter()
        events: list[Event] = []
        with ThreadPoolExecutor(1) as thread:
            jobs = {}
            while not any(map(self._is_healed, events)):
                if time.perf_counter() >= due:
                    events += self._tick()
                    due += PERIOD
                jobs |= {thread.submit(job.run): job for job in self._engine.take_jobs()}
                for done in wait(jobs, due - time.perf_counter()).done:
                    done.result()
                    events += self._engine.finish(jobs.pop(done))
            taken = time.perf_counter() - started
        unanswered = sum(isinstance(e, Prediction) and e.prediction is None for e in events)
        return 1000 * taken, unanswered

    def _tick(self) -> list[Event]:
        if not (frame := next(self._frames, None)):
            raise BenchmarkError(f"the ensemble was not full again after {MAX_FRAMES} frames")
        seq, sensors = frame
        for sensor, readings in sensors.items():
            if sensor != self.lost:
                self._engine.observe(sensor, readings)
        return self._engine.tick(seq * PERIOD)

    def _is_healed(self, event: Event) -> bool:
        members = event.members if isinstance(event, Selection) else ()
        return sum(self.lost not in member.sensors for member in members) == TaskSettings().members


def heal(run: Run) -> Iterator[Row]:
    trial = HealingTrial()  # every trial has the same data
    values = trial.values[:, trial.left].astype(np.float32)

    def theirs() -> float:
        started = time.perf_counter()
        RandomForestClassifier(100, random_state=0).fit(values, trial.labels)
        return 1000 * (time.perf_counter() - started)

    turns, refits = run.in_turns(lambda: HealingTrial().heal(), theirs)
    ours, unanswered = zip(*turns, strict=True)
    yield Row(
        "A sensor's loss to a full ensemble",
        "refitting scikit-learn's forest",
        "ms",
        ours,
        refits,
        Faster(20),
        f"{trial.broken} members lost; {sum(unanswered)} frames unanswered",
        valid=not any(unanswered),
    )
