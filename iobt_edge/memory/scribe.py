"""From one task's lessons to journal entries, and back."""

from collections.abc import Callable, Sequence

import numpy as np

from iobt_edge.journal import LESSON, Contradicted, Entry, Taught
from iobt_edge.kernels import Indices, blank
from iobt_edge.memory.lessons import Lessons
from iobt_edge.memory.memory import Loss
from iobt_edge.memory.teacher import Teacher
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.frames import Frames


class Scribe:
    def __init__(
        self,
        task: str,
        source: str | None,
        contexts: Sequence[str | None],
        catalogue: Catalogue,
        teacher: Teacher,
        reach: int,
        write: Callable[[Entry], None] | None,
    ) -> None:
        """`reach` is how many frames back a label can go. With no `write`, nothing is kept."""
        self._task, self._source, self._contexts = task, source, np.array(contexts, object)
        self._catalogue, self._teacher, self._reach, self._write = catalogue, teacher, reach, write
        self._said: dict[int, float] = {}  # the latest target by edition, oldest first
        self._latest = 0.0  # the time of the last lesson's frame

    def record(self, lessons: Lessons, contexts: Indices) -> None:
        """Journal the lessons that say something new. `contexts` has the place of each one's."""
        if not self._write or not len(lessons):
            return
        pairs = zip(lessons.frames.editions.tolist(), lessons.targets.tolist(), strict=True)
        news = np.array([self._is_news(*pair, lessons.corrects) for pair in pairs])
        news &= ~blank(lessons.frames.values)
        if not news.any():
            return
        frames, rows = lessons.frames[news], np.empty(np.count_nonzero(news), LESSON)
        rows["seq"], rows["edition"], rows["time"] = frames.seqs, frames.editions, frames.times
        rows["label"], rows["label_id"] = self._teacher.labels(lessons.targets[news]), lessons.id
        rows["context"], rows["general"] = self._contexts[contexts[news]], True
        self._latest = float(frames.times[-1])
        features = self._catalogue.live_features()[: frames.values.shape[1]]
        self._write(Taught(self._task, self._source, features, rows, frames.values))

    def record_loss(self, loss: Loss, context: int, kept: Indices) -> None:
        """`kept` has the editions that the context's memory still holds."""
        if self._write:
            classes = [self._teacher.classes[code] for code in loss.classes] or None
            scope = self._task, self._contexts[context], self._latest, loss.first, loss.last
            self._write(Contradicted(*scope, classes, kept.tolist()))

    def start_again(self) -> None:
        self._said.clear()

    def read(self, taught: Taught, columns: Indices) -> list[Lessons]:
        """The lessons for each context. `columns` has that of each feature, or -1."""
        rows, known = taught.lessons, np.flatnonzero(columns >= 0)
        values = np.full((len(rows), len(self._catalogue.features)), np.nan, np.float32)
        values[:, columns[known]] = taught.values[:, known]
        targets = self._teacher.recall(rows["label"], rows["label_id"])
        frames = Frames(rows["seq"], rows["edition"], rows["time"], values)
        lessons = Lessons(frames, targets, frames.seqs, corrects=True)
        shares = [rows["general"], *(rows["context"] == context for context in self._contexts[1:])]
        return [lessons[share & ~np.isnan(targets)] for share in shares]

    def _is_news(self, edition: int, target: float, corrects: bool) -> bool:
        if edition in self._said and (not corrects or self._said[edition] == target):
            return False
        self._said[edition] = target
        if len(self._said) > self._reach:
            del self._said[next(iter(self._said))]
        return True
