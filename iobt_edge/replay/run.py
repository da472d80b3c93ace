"""Run a recording through the engine, and score what it predicts."""

from collections.abc import Collection, Sequence

import numpy as np

from iobt_edge.engine import Engine
from iobt_edge.events import Event, Prediction
from iobt_edge.features.temporal.clock import LocalTime
from iobt_edge.formats.recording.block import Block
from iobt_edge.protocol import Kind, LabelValue
from iobt_edge.replay.metrics import BalancedAccuracy, RSquared
from iobt_edge.replay.windows import SampleFramer, frame_period, windows
from iobt_edge.settings import EngineSettings


class Replay:
    """Trains and scores a task. Row r's label arrives after row r + `label_delay` is predicted."""

    def __init__(
        self,
        settings: EngineSettings,
        task: str,
        features: Sequence[str],
        label_delay: int = 0,
        journal: bool = False,
        local_time: LocalTime | None = None,
        held: Collection[str] = (),
    ) -> None:
        history = max(settings.history, label_delay + 1)
        period = frame_period(settings, features)
        engine_settings = settings.model_copy(update={"history": history, "period": period})
        self.engine = Engine(engine_settings, journal=journal, local_time=local_time, held=held)
        has_windows = bool(windows(settings, features))
        self._framer = SampleFramer(settings, task, features, label_delay) if has_windows else None
        self._latest: list[Prediction] = []  # the last frame's, repeated until the next closes
        self.task = task
        self._features = features
        self._label_delay = label_delay
        self._pending: list[LabelValue | None] = [None] * label_delay
        self._last_arrived: LabelValue | None = None
        self.rows = 0
        self.labelled = 0
        metric = RSquared if self.engine.kind(task) is Kind.REGRESSION else BalancedAccuracy
        self.score, self.repeat_score = metric(), metric()  # the second: repeating the last label

    def feed(self, block: Block) -> list[Prediction]:
        """Run a block of rows, and return the task's prediction for each."""
        self._pending += block.labels
        count = len(block.labels)
        arriving, self._pending = self._pending[:count], self._pending[count:]
        predictions = self._predict(block, arriving)
        self._add_to_scores(block.labels, predictions, arriving)
        self.rows += count
        return predictions

    def _add_to_scores(
        self,
        labels: Sequence[LabelValue | None],
        predictions: Sequence[Prediction],
        arriving: Sequence[LabelValue | None],
    ) -> None:
        given, answers, repeats = [], [], []
        for label, predicted, arrived in zip(labels, predictions, arriving, strict=True):
            if label is not None:
                given.append(label)
                answers.append(predicted.prediction)
                repeats.append(self._last_arrived)
            if arrived is not None:
                self._last_arrived = arrived
        self.labelled += len(given)
        self.score.add(given, answers)
        self.repeat_score.add(given, repeats)

    def _predict(self, block: Block, arriving: list[LabelValue | None]) -> list[Prediction]:
        if not self._framer:
            rows, labels = (self._features, block.times, block.values), {self.task: arriving}
            return self._predictions_in(self.engine.feed(*rows, labels, self._label_delay))
        events, closing = self._framer.feed(self.engine, block)
        frames = self._latest + self._predictions_in(events)
        latest = np.cumsum(closing) + len(self._latest) - 1
        self._latest = frames[-1:]
        return [frames[frame] for frame in latest.tolist()]

    def _predictions_in(self, events: list[Event]) -> list[Prediction]:
        return [e for e in events if isinstance(e, Prediction) and e.task == self.task]
