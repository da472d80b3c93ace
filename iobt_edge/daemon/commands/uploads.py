"""An import while it is being uploaded. It is kept in RAM, apart from the engine and the store."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from secrets import token_hex
from typing import NamedTuple

import numpy as np

from iobt_edge.control.upload import MAX_BLOCK_BYTES, RecordedRows, Rows, StoredRows
from iobt_edge.features.registry import MAX_OPTIONAL
from iobt_edge.journal import EXAMPLE, Examples
from iobt_edge.protocol import Refusal
from iobt_edge.replay.importing import RecordingImport
from iobt_edge.replay.windows import windows
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.detector import Past

ABANDONED_AFTER = 300.0  # seconds without a part, at which an upload is dropped
MAX_READINGS = 1 << 23  # in all of an import's examples, with their features from time: 32 MB
MIN_FRAMES = 64  # that a task must have room for
WINDOW_FEATURES = 32  # about so many are derived from a channel that has a window


class Imported(NamedTuple):
    batches: list[Examples]  # one for each task that has examples, in order of `seq`
    features: Sequence[str]  # of `past`
    past: Past | None


class Upload:
    def __init__(
        self,
        settings: EngineSettings,
        import_id: str,
        room: Mapping[str, int],
        label_task: str | None,
    ) -> None:
        """`room` has the most examples for each task that is to be taught."""
        self.token, self.import_id, self.parts = token_hex(8), import_id, 0
        self.room, self._settings, self._label_task = dict(room), settings, label_task
        self._block = bytearray()
        self._recording: RecordingImport | None = None
        self._stored = defaultdict[str, list[StoredRows]](list)  # by task

    def append(self, number: int, data: bytes) -> None:
        if number != self.parts:
            raise Refusal("bad_upload", f"part {number} came in place of part {self.parts}")
        if len(self._block) + len(data) > MAX_BLOCK_BYTES:
            raise Refusal("too_large", f"a block may have at most {MAX_BLOCK_BYTES:,} bytes")
        self._block += data
        self.parts += 1

    def take_block(self) -> bytes:
        block, self._block = bytes(self._block), bytearray()
        return block

    def add(self, rows: Rows) -> None:
        """This is slow, and any thread may call it."""
        if isinstance(rows, RecordedRows) and not self._stored:
            if not self._recording:
                self._fit_room_to(rows.features)
                self._recording = RecordingImport(self._settings, self.room, self._label_task, rows)
            self._recording.add(rows)
        elif isinstance(rows, StoredRows) and not self._recording and rows.task in self.room:
            self._stored[rows.task].append(rows)
            readings = sum(_cells(blocks) for blocks in self._stored.values())
            frames = sum(len(block.times) for block in self._stored[rows.task])
            if readings > MAX_READINGS or frames > self.room[rows.task]:
                raise Refusal("too_large", "more examples were sent than there is room for")
        else:
            raise Refusal("bad_upload", "a block does not belong to this import")

    def finish(self, parts: int) -> Imported:
        """This is slow too. Trust is given a backup's labelled frames, for want of any others."""
        if parts != self.parts or self._block:
            raise Refusal("bad_upload", f"only {self.parts} of {parts} parts came")
        if self._recording:
            return Imported(self._recording.examples(), *self._recording.past())
        tasks = self._settings.tasks
        batches = [_joined(rows, tasks[task].label_from) for task, rows in self._stored.items()]
        if not batches:
            return Imported([], [], None)
        largest = max(batches, key=len)
        return Imported(batches, largest.features, Past(largest.values, len(largest)))

    def _fit_room_to(self, features: Sequence[str]) -> None:
        derived = MAX_OPTIONAL + WINDOW_FEATURES * len(windows(self._settings, features))
        fitting = max(MAX_READINGS // len(self.room) // (len(features) + derived), MIN_FRAMES)
        self.room = {task: min(room, fitting) for task, room in self.room.items()}


class Uploads:
    """Holds one upload. A new one takes its place, so one that was given up never blocks."""

    def __init__(self) -> None:
        self._upload: Upload | None = None
        self._cancel_expiry: Callable[[], None] = lambda: None

    def keep(self, upload: Upload) -> None:
        self._cancel_expiry()
        expiry = asyncio.get_running_loop().call_later(ABANDONED_AFTER, self.take, upload.token)
        self._upload, self._cancel_expiry = upload, expiry.cancel

    def take(self, token: str) -> Upload:
        """It is dropped unless it is passed to `keep` again, so any refusal ends it."""
        if not (upload := self._upload) or upload.token != token:
            why = "another import began, the daemon restarted, or a part was refused or came late"
            raise Refusal("unknown_upload", f"the upload was dropped: {why}")
        self._cancel_expiry()
        self._upload = None
        return upload


def _features_of(blocks: Sequence[StoredRows]) -> list[str]:
    return list(dict.fromkeys(name for block in blocks for name in block.features))


def _cells(blocks: Sequence[StoredRows]) -> int:
    return sum(len(block.times) for block in blocks) * len(_features_of(blocks))


def _joined(blocks: Sequence[StoredRows], source: str | None) -> Examples:
    columns = {name: column for column, name in enumerate(_features_of(blocks))}
    rows = np.zeros(sum(len(block.times) for block in blocks), EXAMPLE)
    values, start = np.full((len(rows), len(columns)), np.nan, np.float32), 0
    for block in blocks:
        its = slice(start, start := start + len(block.times))
        values[its, [columns[name] for name in block.features]] = block.values
        rows["seq"][its], rows["time"][its] = block.seqs, block.times
        rows["label"][its], rows["context"][its] = block.labels, block.contexts
    return Examples(blocks[0].task, source, list(columns), rows, values)[rows["seq"].argsort()]
