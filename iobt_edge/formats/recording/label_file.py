"""Labels from a second file, each of whose rows gives a start, an end and a class."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.labels import LabelReader, usual_spellings
from iobt_edge.formats.recording.numbers import AmbiguousNumber, DecimalMark
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.table import Table
from iobt_edge.formats.recording.times import TimeReader
from iobt_edge.protocol import Kind, LabelValue

_HEADINGS = (
    ("start", "from", "begin", "von", "début"),
    ("end", "to", "stop", "until", "bis", "ende", "fin"),
    ("label", "class", "activity", "state", "value", "klasse", "classe"),
)


class _Span(NamedTuple):
    start: float
    end: float
    line: int
    label: LabelValue


class LabelFile:
    """A span includes both its ends. Where one ends as the next starts, the next one counts."""

    def __init__(self, path: Path, kind: Kind, clock: TimeReader, options: ReadOptions) -> None:
        """`clock` has read the recording's times."""
        options = replace(options, sheet=None, date_order=options.date_order or clock.date_order)
        mentioned = [name for alike in _HEADINGS for name in alike]
        self._table = Table(path, mentioned, options, lambda *_: None)
        spans = list(self._spans(kind, clock, options))
        usual = usual_spellings(Counter(span.label for span in spans))
        spans = sorted(span._replace(label=usual.get(span.label, span.label)) for span in spans)
        for earlier, later in pairwise(spans):
            if later.start < earlier.end and later.label != earlier.label:
                problem = f"its span overlaps that of line {earlier.line}, which has another class"
                raise self._table.refusal(problem, later.line)
        self.starts = np.array([-np.inf, *(span.start for span in spans)])
        self._ends = np.maximum.accumulate([-np.inf, *(span.end for span in spans)])
        self._labels = np.array([None, *(span.label for span in spans)], object)

    def labels_at(self, times: NDArray[np.float64]) -> list[LabelValue | None]:
        places = np.searchsorted(self.starts, times, side="right") - 1
        return list(self._labels[places * (times <= self._ends[places])])

    def _spans(self, kind: Kind, theirs: TimeReader, options: ReadOptions) -> Iterator[_Span]:
        table, (first, last, named) = self._table, self._columns()
        mark = DecimalMark(table.rows, [named], table.separator, options.decimal)
        labels = LabelReader(kind, frozenset(), lambda: mark.value)
        clock = theirs.for_other_file(
            lambda: (cells[c].strip() for _, cells in table.rows() for c in (first, last)), options
        )
        for line, cells in table.rows():
            try:
                start, end = (clock.read_alone(cells[column].strip()) for column in (first, last))
                label, _ = labels.read(cells[named])
            except (ValueError, AmbiguousNumber) as error:
                raise table.refusal(str(error), line) from None
            if end < start:
                raise table.refusal("its end is before its start", line)
            if theirs.is_absolute and clock.is_absolute and clock.is_local != theirs.is_local:
                problem = "only one of the two files says which zone its times are in"
                raise table.refusal(f"{problem}; give the other's with --time-zone", line)
            if label is not None:
                yield _Span(start, end, line, label)

    def _columns(self) -> list[int]:
        words = [set(names.stem(name).split("_")) for name in self._table.names]
        found: list[int] = []
        for alike in _HEADINGS:
            found += [c for c, its in enumerate(words) if c not in found and its & {*alike}][:1]
        if len(found) == 2 and len(words) == 3:
            found += {0, 1, 2} - {*found}
        if len(found) < 3:
            problem = "a file of labels needs the columns start, end and class"
            raise self._table.refusal(problem, self._table.header_line)
        return found
