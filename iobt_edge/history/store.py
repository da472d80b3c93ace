"""History as a whole: its file, how it is kept within bounds, and what can be asked of it."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from iobt_edge.history import DAMAGED_FILE, outputs
from iobt_edge.history.blocks import Block, encode_within
from iobt_edge.history.clock import Run
from iobt_edge.history.database import HistoryEvent, HistoryFile, Reach
from iobt_edge.history.renames import Rename
from iobt_edge.history.series import Series
from iobt_edge.kernels import Reals
from iobt_edge.store.schema import Damaged, expecting_format, is_damage

COMMIT_BYTES = 56 << 10  # that a commit writes beside its rows: a few pages, and their journal
SUMMARY_SPAN = 3 * 3600.0  # seconds beyond which a series is made from summaries, not frames


@dataclass
class Batch:
    """What one write adds."""

    run: Run
    blocks: Callable[[], list[Block]]  # none or one
    events: Sequence[HistoryEvent] = ()
    rename: Rename | None = None


@dataclass
class HistoryStore:
    """Its calls block, and one thread at a time may make them. With no `path` it is in RAM."""

    path: Path | None
    span: float  # seconds that are kept
    max_size: float  # bytes
    reach: Reach = field(default_factory=Reach)
    set_aside: int = 0  # damaged files
    _file: HistoryFile | None = None

    def open(self) -> list[Run]:
        """Returns the earlier runs. A damaged file is set aside, and another is begun."""
        try:
            return self._expire_and_list_runs()
        except Damaged:
            return self._expire_and_list_runs()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def write(self, batch: Batch, allowance: float) -> int:
        """Thin the frames if the write would take more bytes than allowed. Returns its bytes."""
        written = COMMIT_BYTES + sum(len(str(event)) for event in batch.events)
        with self._opened() as file:
            file.expire(before=batch.run.end - self.span)
            for block in batch.blocks():
                summary = Series.summarising(block).encode()
                data, block = encode_within(block, allowance - written - 2 * len(summary))
                if not file.make_room(size := len(data) + len(summary), self.max_size):
                    raise OSError("the disk is nearly full")
                written += size + file.add_block(block, data, summary)
            file.add_run(batch.run)
            file.add_events(batch.events)
            if batch.rename:
                file.add_rename(batch.rename)
            self.reach = file.reach()
        return written

    def series(
        self, edges: Reals, features: Collection[str] | None, unsaved: list[Block]
    ) -> Series:
        """Between these edges, of all outputs and these features; with None, of every reading."""

        def wanted(names: Sequence[str]) -> list[str]:
            return [n for n in names if outputs.is_output(n) or features is None or n in features]

        start, end = edges[0], edges[-1]
        with self._opened() as file:
            if end - start > SUMMARY_SPAN:
                stored = chain(file.summaries(start, end), map(Series.summarising, unsaved))
                parts = [part.only(wanted(part.names)) for part in stored]
            else:
                blocks = chain(file.blocks(start, end + (self.reach.step or 0)), unsaved)
                parts = [_within(b, wanted(b.named.names), edges) for b in blocks]
        return Series.joined(parts).binned(edges)

    def block_from(self, time: float, unsaved: Iterable[Block]) -> Block | None:
        """The first block with a frame at this time or later, from that frame on."""
        with self._opened() as file:
            for block in chain(file.blocks(time, from_time=True), unsaved):
                if block.end >= time:
                    first = int(block.named.frames.times.searchsorted(time))
                    return Block(block.named[first:], block.step)
        return None

    def events(
        self, start: float, end: float, kinds: Collection[str], subject: str | None, limit: int
    ) -> list[HistoryEvent]:
        with self._opened() as file:
            return file.events(start, end, kinds, subject, limit)

    def _expire_and_list_runs(self) -> list[Run]:
        with self._opened() as file:
            if runs := file.runs():
                file.expire(before=runs[-1].end - self.span)
                file.db.commit()
                file.shrink()
            self.reach = file.reach()
            return runs

    @contextmanager
    def _opened(self) -> Iterator[HistoryFile]:
        """A transaction. Any damage that it meets costs the file, and raises Damaged."""
        if self._file and self.path and not self.path.exists():  # deleted while it was open
            self.close()
            self.reach = Reach()
        try:
            with expecting_format():
                self._file = self._file or HistoryFile(self.path, writable=True)
                with self._file.db:
                    yield self._file
        except sqlite3.Error as error:
            if self.path:
                self.close()
                if is_damage(error):
                    self.path.replace(self.path.with_name(DAMAGED_FILE))
                    self.reach, self.set_aside = Reach(), self.set_aside + 1
            raise


def _within(block: Block, names: Sequence[str], edges: Reals) -> Series:
    """The block's frames, merged wherever several fall between two edges, so as to take no room."""
    frames = Series.of_frames(block, names)
    start, end = frames.starts[0], frames.ends[-1]
    inner = edges[(start < edges) & (edges < end)]
    return frames.binned(np.concatenate([[start], inner, [end]]))
