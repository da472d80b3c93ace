"""From one task's examples to journal entries, and back."""

from collections.abc import Callable, Sequence

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.journal import EXAMPLE, Contradicted, Entry, Examples
from iobt_edge.kernels import Indices
from iobt_edge.labels.examples import ExampleBatch, Forgotten
from iobt_edge.labels.resolver import LabelResolver
from iobt_edge.numeric import blank


class JournalCodec:
    def __init__(
        self,
        task: str,
        source: str | None,
        contexts: Sequence[str | None],
        registry: FeatureRegistry,
        teacher: LabelResolver,
        reach: int,
        write: Callable[[Entry], None] | None,
    ) -> None:
        """`reach` is how many frames back a label can go. With no `write`, nothing is kept."""
        self._task, self._source, self._contexts = task, source, np.array(contexts, object)
        self._registry, self._teacher, self._reach, self._write = registry, teacher, reach, write
        self._said: dict[int, float] = {}  # the latest target by edition, oldest first
        self._latest = 0.0  # the time of the last example's frame

    def record(self, examples: ExampleBatch, contexts: Indices) -> None:
        """Journal the examples that say something new. `contexts` has the place of each one's."""
        if not self._write or not len(examples):
            return
        pairs = zip(
            examples.frames.reading_versions.tolist(), examples.targets.tolist(), strict=True
        )
        news = np.array([self._is_news(*pair, examples.corrects) for pair in pairs])
        news &= ~blank(examples.frames.values)
        if not news.any():
            return
        frames, rows = examples.frames[news], np.empty(np.count_nonzero(news), EXAMPLE)
        rows["seq"], rows["reading_version"], rows["time"] = (
            frames.seqs,
            frames.reading_versions,
            frames.times,
        )
        rows["label"], rows["label_id"] = self._teacher.labels(examples.targets[news]), examples.id
        rows["context"], rows["general"] = self._contexts[contexts[news]], True
        self._latest = float(frames.times[-1])
        features = self._registry.live_features()[: frames.values.shape[1]]
        self._write(Examples(self._task, self._source, features, rows, frames.values))

    def record_loss(self, loss: Forgotten, context: int, kept: Indices) -> None:
        """`kept` has the editions that the context's memory still holds."""
        if self._write:
            classes = [self._teacher.classes[code] for code in loss.classes] or None
            scope = self._task, self._contexts[context], self._latest, loss.first, loss.last
            self._write(Contradicted(*scope, classes, kept.tolist()))

    def start_again(self) -> None:
        self._said.clear()

    def read(self, taught: Examples, columns: Indices) -> list[ExampleBatch]:
        """The examples for each context. `columns` has that of each feature, or -1."""
        rows, known = taught.examples, np.flatnonzero(columns >= 0)
        values = np.full((len(rows), len(self._registry.features)), np.nan, np.float32)
        values[:, columns[known]] = taught.values[:, known]
        targets = self._teacher.recall(rows["label"], rows["label_id"])
        frames = Frames(rows["seq"], rows["reading_version"], rows["time"], values)
        examples = ExampleBatch(frames, targets, frames.seqs, corrects=True)
        shares = [rows["general"], *(rows["context"] == context for context in self._contexts[1:])]
        return [examples[share & ~np.isnan(targets)] for share in shares]

    def _is_news(self, reading_version: int, target: float, corrects: bool) -> bool:
        if reading_version in self._said and (
            not corrects or self._said[reading_version] == target
        ):
            return False
        self._said[reading_version] = target
        if len(self._said) > self._reach:
            del self._said[next(iter(self._said))]
        return True
