"""Turns a recording into examples for a running daemon, on an engine of its own.

That engine has the daemon's settings. So it masks faulty readings, derives features, takes labels
from sensors and samples the examples, all as the daemon would have done.
"""

import math
import time
from collections.abc import Mapping, Sequence

import numpy as np

from iobt_edge.control.upload import Clock, RecordedRows
from iobt_edge.engine import Engine
from iobt_edge.features.temporal.ladder import offers_for, spans_for
from iobt_edge.features.temporal.names import is_from_time, parent_among
from iobt_edge.formats.recording.block import Block
from iobt_edge.journal import EXAMPLE, Examples
from iobt_edge.kernels import Reals
from iobt_edge.kernels.temporal import CHANGES, LAG, SINCE_CHANGE
from iobt_edge.numeric import blank
from iobt_edge.protocol import Refusal
from iobt_edge.replay.windows import SampleFramer, windows
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.detector import Past

MAX_FRAMES = 4_000_000  # of a recording, whose times take 32 MB. At 1 Hz, that is 46 days
HISTORY = 256  # frames. No label comes late, so this only sets the size of a block
SAME_STEP = 1.25  # rows whose step is within this factor of the period are taken as frames
MIN_STEPS_IN_SPAN = 1.5  # as for a live site, a shorter span would only repeat the reading


class RecordingImport:
    """Call `add` with each block of rows in turn, and then read the results."""

    def __init__(
        self,
        settings: EngineSettings,
        sizes: Mapping[str, int],
        label_task: str | None,
        first: RecordedRows,
    ) -> None:
        """`sizes` has the most examples for each task that is to be taught."""
        self._features, self._clock, self._label_task = first.features, first.clock, label_task
        self._period, self._tasks = settings.period, list(sizes)
        self._is_log = bool(first.held)  # then each row lasts until the next
        steps = np.diff(np.unique(first.times))
        self._step = float(np.median(steps)) if len(steps) else settings.period
        self._is_faster = self._step * SAME_STEP < settings.period
        tasks = {
            name: task.model_copy(update={"memory": sizes.get(name, HISTORY), "contexts": ()})
            for name, task in settings.tasks.items()
        }
        settings = settings.model_copy(update={"history": HISTORY, "tasks": tasks})
        local_time = None if first.clock is Clock.ELAPSED else self._local
        self._engine = Engine(
            settings, local_time=local_time, held=first.held, skips_frames=self._is_log
        )
        for name in tasks.keys() - sizes.keys():
            self._engine.task(name).pause(True)
        self._framer = None
        if self._is_faster or windows(settings, first.features):
            task = label_task or self._tasks[0]
            self._framer = SampleFramer(settings, task, first.features, 0, settings.period)
        self._times: list[Reals] = []  # of the frames
        self._latest = -math.inf

    def add(self, rows: RecordedRows) -> None:
        block = Block(np.array(rows.times), rows.values.astype(float), list(rows.labels))
        in_order = np.diff(block.times, prepend=self._latest).min() >= 0
        if not in_order or (rows.features, rows.clock) != (self._features, self._clock):
            raise Refusal("bad_upload", "a block does not follow on from the one before")
        self._latest = rows.times[-1]
        if self._framer:
            self._times.append(block.times[self._framer.feed(self._engine, block)[1]])
        else:
            labels = {self._label_task: block.labels} if self._label_task else {}
            self._engine.feed(self._features, block.times, block.values, labels)
            self._times.append(block.times)
        if self._engine.progress().next_seq > MAX_FRAMES:
            message = f"the recording has over {MAX_FRAMES:,} frames; import it in several files"
            raise Refusal("too_large", message)

    def examples(self) -> list[Examples]:
        """A batch for each task that has any, in order of `seq`."""
        times, batches = np.concatenate(self._times), []
        for task in map(self._engine.task, self._tasks):
            memory = task.memories()[0].examples()
            features = self._usable(self._engine.editor.features)[: memory.frames.values.shape[1]]
            rows = np.zeros(len(memory), EXAMPLE)
            rows["seq"], rows["time"] = memory.frames.seqs, self._unix(times[memory.frames.seqs])
            rows["label"], rows["context"] = task.encoder.decode(memory.targets), None
            values = memory.frames.values[:, : len(features)]
            batch = Examples(task.name, task.settings.label_from, features, rows, values)
            names = set(features)
            readings = [column for column, f in enumerate(features) if not is_from_time(f, names)]
            if len(batch := batch[~blank(values[:, readings])]):
                batches.append(batch)
        return batches

    def past(self) -> tuple[Sequence[str], Past | None]:
        """The features, and a sample of all frames for trust."""
        return self._engine.editor.features, self._engine.editor.past()

    def _usable(self, features: Sequence[str]) -> list[str]:
        """With no name for each feature from time that would not mean what a live one does."""
        spans, unlike = spans_for(self._period), set()
        is_slower = not self._is_log and self._step > SAME_STEP * self._period
        for name, statistic, place in offers_for(self._period, lags=True):
            if statistic == LAG:  # it counts frames
                differs = is_slower
            elif statistic == CHANGES and self._is_faster:  # those within a frame were not counted
                differs = True
            else:
                has_span = statistic != SINCE_CHANGE
                differs = is_slower and has_span and spans[place] < MIN_STEPS_IN_SPAN * self._step
            if differs:
                unlike.add(name)
        names = set(features)
        return [
            "" if parent_among(name, names) and name.rpartition(".")[2] in unlike else name
            for name in features
        ]

    def _local(self, times: Reals) -> Reals:
        return times + _offsets(times) if self._clock is Clock.UNIX else times

    def _unix(self, times: Reals) -> Reals:
        return times - _offsets(times) if self._clock is Clock.LOCAL else times


def _offsets(times: Reals) -> Reals:
    """Of this machine's zone from UTC at these times, in seconds."""
    return np.array([time.localtime(moment).tm_gmtoff for moment in times.tolist()], float)
