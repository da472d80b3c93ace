"""A text file, plain or gzipped, as a stream of lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import chardet
from isal import igzip, isal_zlib  # three times as fast as gzip and zlib

from iobt_edge.formats.recording.rows import Progress, bad_recording

MAX_LINE_LENGTH = 4_000_000  # characters: room for the most features that a site can have
ENCODING_SAMPLE = 200_000  # bytes
# A table has too few letters to tell one code page from another, so any other takes --encoding.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")

_GZIP_MAGIC = b"\x1f\x8b"


class TextFile:
    def __init__(self, path: Path, encoding: str | None, progress: Progress) -> None:
        self.path, self._progress = path, progress
        with self._open() as (_, stream):
            sample = stream.read(ENCODING_SAMPLE)
        found = encoding or chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
        self.encoding = found if found and found != "ascii" else "utf-8"

    def lines(self) -> Iterator[str]:
        """A fresh pass over the file."""
        size = self.path.stat().st_size
        with self._open() as (file, stream):
            text = io.TextIOWrapper(stream, encoding=self.encoding, newline="")
            for line, content in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH), ""), 1):
                if len(content) == MAX_LINE_LENGTH:
                    problem = f"longer than {MAX_LINE_LENGTH:,} characters"
                    raise bad_recording(self.path, problem, line)
                if line % 256 == 0:  # `tell` costs a system call
                    self._progress(file.tell() / size, line)
                yield content.removeprefix("\N{BYTE ORDER MARK}")  # joined files have several

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes] | igzip.IGzipFile]]:
        """The file, and its content once it is unzipped."""
        try:
            with self.path.open("rb") as file:
                is_zipped = file.peek().startswith(_GZIP_MAGIC)
                yield file, igzip.IGzipFile(fileobj=file) if is_zipped else file
        except UnicodeError:
            advice = "name its encoding, as in --encoding cp1252"
            raise bad_recording(self.path, f"not {self.encoding} text; {advice}") from None
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:
            problem = f"the gzip data is damaged or cut short ({error})"
            raise bad_recording(self.path, problem) from None
