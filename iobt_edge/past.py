"""The part of the engine that serves a longer history: frames go out by name, and come back."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from iobt_edge.events import Event, Explanation, Prediction
from iobt_edge.features.frames import Frames, NamedFrames, scattered
from iobt_edge.features.temporal.rederiving import SavedPasts
from iobt_edge.journal import MIN_SEQ, Checkpoint, LabelMessage
from iobt_edge.kernels import Indices
from iobt_edge.numeric import blank
from iobt_edge.protocol import Label
from iobt_edge.site import Site
from iobt_edge.task import Task


class PastFrames:
    """A caller may keep frames for longer than the engine does, and have them labelled later."""

    def __init__(self, site: Site, tasks: Sequence[Task]) -> None:
        self._site, self._history, self._tasks = site, site.history, tasks
        self._serials, self._dropped_before = count(), MIN_SEQ

    def recent(self) -> range:
        """The seqs of the frames that the engine still has."""
        return self._from_place(0)

    def seqs_from(self, time: float) -> range:
        """Those of them at this time or later."""
        return self._from_place(self._history.count_before(time))

    def holds(self, time: float) -> bool:
        """Whether the engine has every frame from this time on, and one before."""
        return self.seqs_from(time).start > self.recent().start

    def drop_recent(self) -> None:
        """The frames so far are no longer whole, as after a sensor was renamed."""
        self._dropped_before = self._history.next_seq

    def continue_after(self, seq: int, reading_version: int) -> None:
        """Number the frames to come after a stored one. Call it before `Engine.restore`."""
        self._site.go_on_from(Checkpoint(seq + 1, reading_version))

    def read(self, seqs: Indices) -> NamedFrames:
        """Recent frames, with every derived feature."""
        frames = self._history.at(seqs)
        self._site.derived.compute(frames)
        named = NamedFrames(self._site.registry.features[: frames.values.shape[1]], frames)
        return named.only([*map(bool, named.names)]) if "" in named.names else named

    def channel_pasts(self, offset: float) -> SavedPasts:
        """What the features from time of the coming frames start from, at times plus `offset`."""
        return self._site.temporal.save(offset)

    def message(self, label: Label, time: float, via: str) -> LabelMessage:
        """A label that has just arrived, with the key by which the journal will know it."""
        return LabelMessage((self._history.next_seq, next(self._serials)), time, via, label)

    def label(
        self, task: Task, message: LabelMessage, stored: NamedFrames, contexts: Sequence[str | None]
    ) -> list[Event]:
        """Teach some frames of a ranged label. Call it again, with the same message, for more."""
        examples = task.resolve_stored(message, self._in_registry(stored))
        self._site.trust.take_examples(self._tasks.index(task), examples)
        return task.learn(examples, contexts)

    def explain(self, task: Task, stored: NamedFrames, said: Prediction) -> Explanation:
        """How today's members vote on one stored frame, and what in it speaks for what was said."""
        return task.explain_stored(stored.in_columns(self._site.registry.features), said)

    def _from_place(self, place: int) -> range:
        stop = self._history.next_seq
        return range(max(stop - len(self._history) + place, self._dropped_before), stop)

    def _in_registry(self, stored: NamedFrames) -> Frames:
        """A feature that has since expired gets a column again, as it would from the journal."""
        stored = stored.only(~blank(stored.frames.values.T))
        columns = self._site.adopt(stored.names)
        values = scattered(stored.frames.values, columns, len(self._site.registry.features))
        return replace(stored.frames, values=values)
