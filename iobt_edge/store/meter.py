"""Counts the bytes that SQLite writes, from the frame headers of its write-ahead log.

The layout of the log is at https://www.sqlite.org/fileformat2.html#the_write_ahead_log
"""

import struct
from contextlib import suppress
from pathlib import Path

LOG_HEADER = struct.Struct(">8xI4x8s8x")  # page size; salt, which changes when the log restarts
FRAME_HEADER = struct.Struct(">II8s8x")  # page number; nonzero in a commit's last frame; salt


class WriteMeter:
    def __init__(self, database: Path) -> None:
        self._log = database.with_name(f"{database.name}-wal")
        self._salt, self._position = b"", LOG_HEADER.size
        self._pages: set[int] = set()  # in the log

    def advance(self) -> int:
        """The bytes that commits since the last call have cost.

        A page that is new to the log counts twice, as a checkpoint will copy it to the database.
        """
        written = 0
        with suppress(OSError, struct.error), self._log.open("rb", buffering=0) as log:
            page_size, salt = LOG_HEADER.unpack(log.read(LOG_HEADER.size))
            if salt != self._salt:
                self._salt, self._position, self._pages = salt, LOG_HEADER.size, set()
            pages, position = set(), log.seek(self._position)
            while True:  # until a frame is stale, or the file ends and cannot be unpacked
                page, ends_commit, frame_salt = FRAME_HEADER.unpack(log.read(FRAME_HEADER.size))
                if frame_salt != salt:
                    break
                pages.add(page)
                position = log.seek(position + FRAME_HEADER.size + page_size)
                if ends_commit:  # which also rewrites the disk block in which the last one ended
                    copied = len(pages - self._pages)
                    written += position - self._position + (copied + 1) * page_size
                    self._position, self._pages = position, self._pages | pages
        return written
