"""Converts one task's examples to journal entries, and back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from iobt_edge.features.frames import Frames, scattered
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.temporal.names import parent_among
from iobt_edge.journal import EXAMPLE, Checkpoint, Contradicted, Entry, Examples, LabelMessage
from iobt_edge.kernels import Indices
from iobt_edge.labels.encoder import LabelEncoder
from iobt_edge.labels.examples import ExampleBatch, Forgotten
from iobt_edge.numeric import blank


class JournalCodec:
    """Contexts are numbered by their place in `contexts`, whose first is None: every context."""

    def __init__(
        self,
        task: str,
        source: str | None,
        contexts: Sequence[str | None],
        registry: FeatureRegistry,
        encoder: LabelEncoder,
        reach: int,
        write: Callable[[Entry], None] | None,
    ) -> None:
        """`reach` is how many frames back a label can go. With no `write`, nothing is kept."""
        self._task, self._source, self._contexts = task, source, np.array(contexts, object)
        self._registry, self._encoder, self._reach, self._write = registry, encoder, reach, write
        self._features = registry.cached(registry.features.copy)
        self._written: dict[int, None] = {}  # reading versions, oldest first
        self._message: LabelMessage | None = None  # the last that was written
        self._latest_time = 0.0  # of the last example's frame

    def write(self, examples: ExampleBatch, contexts: Indices) -> None:
        """Journal examples, each with its context, unless they only repeat held readings."""
        if not self._write or not len(examples):
            return
        if examples.message is not self._message:
            self._message = examples.message  # each has its own, so that it can be taken back alone
            self._written.clear()
        new = np.array([*map(self._is_new, examples.frames.reading_versions.tolist())])
        if not (count := np.count_nonzero(new := new & ~blank(examples.frames.values))):
            return
        if count < len(new):
            examples, contexts = examples[new], contexts[new]
        frames, message, rows = examples.frames, examples.message, np.empty(count, EXAMPLE)
        rows["seq"], rows["time"] = frames.seqs, frames.times
        rows["reading_version"] = frames.reading_versions
        rows["label"] = self._encoder.decode(examples.targets.tolist())
        rows["label_id"] = message.label.id if message else None
        rows["context"], rows["general"] = self._contexts.take(contexts), True
        self._latest_time = frames.times.item(-1)
        features, width = self._features.value, frames.values.shape[1]
        features = features if width == len(features) else features[:width]
        self._write(
            Examples(self._task, self._source, features, rows, frames.values.copy(), message)
        )

    def write_forgotten(self, forgotten: Forgotten, context: int, kept: Indices) -> None:
        """`kept` has the reading versions that the context's memory still holds."""
        if self._write:
            classes = [self._encoder.classes[code] for code in forgotten.classes] or None
            scope = self._task, self._contexts[context], self._latest_time
            span = forgotten.first, forgotten.last
            self._write(Contradicted(*scope, *span, classes, kept.tolist()))

    def start_again(self) -> None:
        self._written.clear()

    def read(self, entry: Examples, columns: Indices) -> list[ExampleBatch]:
        """The examples for each context. `columns` has that of each feature, or -1."""
        rows, values = (
            entry.examples,
            scattered(entry.values, columns, len(self._registry.features)),
        )
        targets = self._encoder.encode_valid(rows["label"])
        frames = Frames(rows["seq"], rows["reading_version"], rows["time"], values)
        examples = ExampleBatch(frames, targets, frames.seqs, corrects=True)
        shares = [rows["general"], *(rows["context"] == context for context in self._contexts[1:])]
        return [examples[share & ~np.isnan(targets)] for share in shares]

    def _is_new(self, reading_version: int) -> bool:
        new = reading_version not in self._written
        self._written[reading_version] = None
        if len(self._written) > self._reach:
            del self._written[next(iter(self._written))]
        return new


def as_shortlisted(journal: Iterable[Examples], saved: Checkpoint) -> Iterator[Examples]:
    """The entries, without the features from time of the channels that were saved with none.

    Those have lost their place on the shortlist, and would otherwise regain it at each restart.
    Nothing is left out of an amended journal, whose examples the shortlist has yet to see.
    """
    sensors = () if saved.amended else saved.sensors or ()
    channels = {f"{sensor.name}.{name}" for sensor in sensors for name in sensor.channels}
    from_time = (f"{sensor.name}.{name}" for sensor in sensors for name in sensor.from_time)
    left_out = channels - {name.rpartition(".")[0] for name in from_time}
    for entry in journal:
        names = (
            "" if name not in channels and parent_among(name, left_out) else name
            for name in entry.features
        )
        yield replace(entry, features=list(names))
