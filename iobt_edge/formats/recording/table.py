"""A CSV file, plain or gzipped, as a header and a stream of rows of text."""

import csv
import gzip
import io
import zlib
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from iobt_edge.formats.recording.cells import is_number, is_word
from iobt_edge.protocol import Refusal

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50  # lines at the top of the file among which the header must be
MAX_LINE_LENGTH = 4_000_000  # characters: room for the most features that a site can have

_GZIP_MAGIC = b"\x1f\x8b"


class Row(NamedTuple):
    line: int  # counted from 1, as an editor does
    cells: list[str]


class CsvRows:
    """The header is the row that holds one of the lower-case `known` names, if any row does."""

    def __init__(self, path: Path, known: Collection[str]) -> None:
        self.path = path
        self.progress = 0.0  # the share of the file's bytes that the latest pass has read
        if not path.is_file():
            raise self.refusal("not a regular file" if path.exists() else "no such file")
        self.separator, self.header = self._find_header(known)

    def rows(self) -> Iterator[Row]:
        """A fresh pass over the rows below the header, without the empty ones."""
        with closing(self._lines()) as lines:
            below = islice(lines, self.header.line, None)
            reader = csv.reader(below, delimiter=self.separator, skipinitialspace=True, strict=True)
            line = self.header.line + 1
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
                        yield Row(line, cells)
                    line = self.header.line + reader.line_num + 1
            except csv.Error as error:
                raise self.refusal(f"not valid CSV ({error}); check its quotes", line) from None

    def refusal(self, problem: str, line: int | None = None, column: int | None = None) -> Refusal:
        place = str(self.path)
        if line is not None:
            place += f", line {line}"
        if column is not None:
            place += f", column {column + 1}"
            if column < len(self.header.cells) and (name := self.header.cells[column]):
                place += f" ({name[:40]!r})"
        return Refusal("bad_recording", f"{place}: {problem}")

    def _find_header(self, known: Collection[str]) -> tuple[str, Row]:
        """Choose the line and separator that give the most names; titles may come first."""

        def header_score(row: Row) -> tuple[bool, int]:
            names = [cell for cell in row.cells if cell]
            is_known = len(names) > 1 and any(name.lower() in known for name in names)
            return is_known, sum(map(is_word, names))

        with closing(self._lines()) as lines:
            splits = (
                (separator, Row(line, _split(text, separator)))
                for line, text in enumerate(islice(lines, HEADER_SEARCH_LINES), start=1)
                for separator in SEPARATORS
                if text.strip()
            )
            best = max(splits, key=lambda split: header_score(split[1]), default=None)
        if best is None:
            raise self.refusal("the file is empty")
        header = best[1]
        is_known, words = header_score(header)
        if not is_known and (not words or any(map(is_number, header.cells))):
            advice = "name the columns, as in time,s1.temp,label"
            raise self.refusal(f"no header in the first {HEADER_SEARCH_LINES} lines; {advice}")
        return best

    def _lines(self) -> Generator[str, None, None]:
        try:
            with self.path.open("rb") as file:
                size = self.path.stat().st_size
                stream = gzip.open(file) if file.peek().startswith(_GZIP_MAGIC) else file  # noqa: SIM115
                with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as text:
                    lines = iter(lambda: text.readline(MAX_LINE_LENGTH), "")
                    for line, content in enumerate(lines, start=1):
                        if len(content) == MAX_LINE_LENGTH:
                            raise self.refusal(f"longer than {MAX_LINE_LENGTH:,} characters", line)
                        if line % 64 == 0:  # `tell` costs a system call
                            self.progress = file.tell() / size
                        yield content
        except UnicodeDecodeError:
            raise self.refusal("not UTF-8 text; save it as CSV in UTF-8") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self.refusal(f"the gzip data is damaged or cut short ({error})") from None
        except OSError as error:
            raise self.refusal(f"cannot read it: {error.strerror}") from None


def _split(text: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # the wrong separator leaves a wide line as one enormous cell
        return []
    return [cell.strip() for cell in cells]
