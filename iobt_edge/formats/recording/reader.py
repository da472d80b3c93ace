"""A recording, read once and then streamed in blocks of frames."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from pathlib import Path

import numpy as np

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.block import Block
from iobt_edge.formats.recording.holding import Holder
from iobt_edge.formats.recording.interpretation import Interpretation
from iobt_edge.formats.recording.label_file import LabelFile
from iobt_edge.formats.recording.masking import blank
from iobt_edge.formats.recording.options import DEFAULT_OPTIONS, ReadOptions
from iobt_edge.formats.recording.parsing import BadCell, Chunk
from iobt_edge.formats.recording.quiet_spells import with_quiet_rows
from iobt_edge.formats.recording.rows import Progress, bad_recording
from iobt_edge.formats.recording.survey import Survey
from iobt_edge.protocol import Kind

LABEL_COLUMN = names.LABEL
BLOCK_ROWS = 2048
BLOCK_CELLS = 1_000_000  # a wide file gets shorter blocks, so that memory does not grow with it


class Recording:
    """Making one reads the whole file, and every mistake in it raises a Refusal then.

    `label` names the label column, which then has to exist. Without a time column, rows are
    `period` seconds apart. With no `kind`, the label column is skipped, whatever it holds.
    """

    def __init__(
        self,
        path: Path,
        label: str | None = None,
        kind: Kind | None = Kind.CLASSIFICATION,
        period: float = 1.0,
        options: ReadOptions = DEFAULT_OPTIONS,
        progress: Progress = lambda *_: None,
    ) -> None:
        self._period, self._options = period, options
        self.progress = 0.0  # the share of the rows that the latest pass has given
        try:
            column_kind = None if options.label_file else kind
            survey = Survey(path, label, column_kind, period, options, progress)
            self._meaning = Interpretation(survey, kind, options)
        except BadCell as error:
            raise bad_recording(path, str(error), error.line, error.series.place) from None
        self.summary, self._clock, self._chunks = survey.summary, survey.clock, survey.parsed.chunks
        self.features = self._meaning.encoder.features
        self.held = self._meaning.held_features  # those whose last report is repeated in each row
        if not self.features:
            why = ", ".join(f"{name} ({why})" for name, why in self.summary.left_out.items())
            raise bad_recording(path, f"there are no feature columns; left out: {why[:300]}")
        self.has_times = self._clock is not None
        self._label_file = self._open_label_file(path, kind)

    @property
    def has_unknown_clock_change(self) -> bool:
        """Whether its times skip an hour that was repeated, in a zone that is not known."""
        return bool(self._clock and self._clock.repeated_hours)

    @property
    def is_wall_clock(self) -> bool:
        """Whether each time, read as UTC, is the date and the time of day that its row gives."""
        return bool(self._clock and self._clock.is_wall_clock)

    @property
    def has_numeric_times(self) -> bool:
        """Whether `as_written` gives numbers rather than dates."""
        return not isinstance(self.as_written(0.0), datetime)

    def blocks(
        self,
        max_rows: int = BLOCK_ROWS,
        with_error_codes: bool = False,
        live_period: float | None = None,
    ) -> Iterator[Block]:
        """`with_error_codes` leaves in those that the engine will report as a sensor's fault.

        Given a daemon's `live_period`, an event log gains rows in its quiet spells.
        """
        size, done, read = max(1, min(max_rows, BLOCK_CELLS // len(self.features))), 0, 0

        def counted() -> Iterator[Chunk]:
            nonlocal read
            for chunk in self._chunks:
                read += len(chunk.times)
                yield chunk

        chunks = counted()
        if live_period and self.held:
            starts = self._label_file.starts if self._label_file else np.empty(0)
            chunks = with_quiet_rows(chunks, live_period, starts)
        for block in _resized(self._blocks(chunks, with_error_codes), size):
            self.progress = min(done := done + len(block.times), read) / self.summary.rows
            yield block

    def as_written(self, time: float) -> datetime | float:
        """A time from `blocks` as the file gives it. Without a time column, its row's number."""
        return self._clock.as_written(time) if self._clock else round(time / self._period)

    def _blocks(self, chunks: Iterable[Chunk], with_error_codes: bool) -> Iterator[Block]:
        meaning = self._meaning
        masked = meaning.masked.keys() - (meaning.reportable if with_error_codes else ())
        holder = Holder(meaning.held, meaning.max_silence)
        for chunk in chunks:
            blank(chunk, masked)
            holder.fill(chunk)
            labels = self._label_file.labels_at(chunk.times) if self._label_file else chunk.labels
            if meaning.respellings:
                labels = [meaning.respellings.get(label, label) for label in labels]
            yield Block(chunk.times, meaning.encoder.encode(chunk), labels)

    def _open_label_file(self, path: Path, kind: Kind | None) -> LabelFile | None:
        if not (source := self._options.label_file) or not kind:
            return None
        if not self._clock:
            raise bad_recording(path, "it has no time column, so --label-file cannot apply to it")
        labels = LabelFile(source, kind, self._clock, self._options)
        found = (label for chunk in self._chunks for label in labels.labels_at(chunk.times))
        if not (count := sum(label is not None for label in found)):
            raise bad_recording(source, f"none of its spans covers a row of {path}")
        self.summary.label = f"from {source.name}, on {count:,} rows"
        return labels


def _resized(blocks: Iterable[Block], size: int) -> Iterator[Block]:
    """The same rows, in blocks of `size` but for the last."""
    waiting: list[Block] = []
    rows = 0
    for block in blocks:
        waiting.append(block)
        if (rows := rows + len(block.times)) >= size:
            whole, rows = _joined(waiting), rows % size
            end = len(whole.times) - rows
            yield from (_part(whole, slice(start, start + size)) for start in range(0, end, size))
            waiting = [_part(whole, slice(end, None))]
    if rows:
        yield _joined(waiting)


def _joined(blocks: Sequence[Block]) -> Block:
    times, values, labels = zip(*blocks, strict=True)
    return Block(np.concatenate(times), np.vstack(values), list(chain.from_iterable(labels)))


def _part(block: Block, rows: slice) -> Block:
    return Block(block.times[rows], block.values[rows], block.labels[rows])
