"""The one pass over a file, which leaves its cells parsed, in order of time, and on disk."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iobt_edge.formats.recording import entities, names
from iobt_edge.formats.recording.labels import LabelReader, usual_spellings
from iobt_edge.formats.recording.layout import find_layout, heading, no_such_column
from iobt_edge.formats.recording.long_form import LongForm
from iobt_edge.formats.recording.numbers import AmbiguousNumber, DecimalMark
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.parsing import Chunk, ChunkParser, Column
from iobt_edge.formats.recording.rows import Progress, bad_recording
from iobt_edge.formats.recording.spool import Spool
from iobt_edge.formats.recording.summary import Summary
from iobt_edge.formats.recording.table import Table
from iobt_edge.formats.recording.timeline import (
    OutOfOrder,
    Series,
    Timeline,
    Wide,
    check_overlap,
    wide_table,
)
from iobt_edge.formats.states import UNAVAILABLE
from iobt_edge.protocol import Kind, LabelValue, split_feature

SAMPLE_CELLS = 1_000_000  # from which the columns are judged


@dataclass(frozen=True, slots=True)
class Parsed:
    columns: list[Column]
    label: Series | None
    chunks: Spool[Chunk]
    unlabelled: Counter[str]  # the label's marks for none
    respellings: dict[LabelValue | None, LabelValue]

    def sample(self, rows: int) -> Chunk:
        """Runs of consecutive rows from all over the file, or the whole of a small one."""
        stride = math.ceil(rows * (len(self.columns) + 1) / SAMPLE_CELLS)
        times, values, codes, labels = zip(*self.chunks.every(stride), strict=True)
        flat = [label for some in labels for label in some]
        return Chunk(np.concatenate(times), np.vstack(values), np.vstack(codes), flat)


class Survey:
    """With no `kind`, the label is found but not read. What was taken goes into `summary`."""

    def __init__(
        self,
        path: Path,
        label: str | None,
        kind: Kind | None,
        period: float,
        options: ReadOptions,
        progress: Progress,
    ) -> None:
        self._label, self._kind, self._options = label, kind, options
        self.summary = Summary()
        mentioned = [*filter(None, [label]), *options.time, *options.series]
        self._table = table = Table(path, mentioned, options, progress, label or names.LABEL)
        self._layout = layout = find_layout(table, label or names.LABEL, options)
        timeline = Timeline(table, layout, options, period)
        self.clock, self.is_long = timeline.clock, bool(layout.keys)
        self.summary.form += filter(None, [table.origin, "newest first" * timeline.is_reversed])
        self._leave_out(layout.left_out)
        self.parsed = self._parse_long(timeline) if layout.keys else self._parse_wide(timeline)
        self.summary.time = timeline.description()
        self.summary.left_out |= {f"line {line}": kind for kind, line in table.skipped.items()}

    def _parse_wide(self, timeline: Timeline) -> Parsed:
        try:
            return self._parse(wide_table(self._table, self._layout, timeline.streamed()))
        except OutOfOrder:
            rows = timeline.sorted()
        check_overlap(self._table, rows, timeline.steps_back)
        self.summary.form.append(f"sorted, as time went backwards in {timeline.steps_back:,} rows")
        return self._parse(wide_table(self._table, self._layout, rows))

    def _parse_long(self, timeline: Timeline) -> Parsed:
        long_form = LongForm(self._table, self._layout)
        keys = " and ".join(heading(self._table, column) for column in self._layout.keys)
        self.summary.form.append(f"long form, with a series for each {keys}")
        self._leave_out(dict.fromkeys(long_form.annotations, "about the value"))
        return self._parse(long_form.widened(timeline))

    def _parse(self, wide: Wide) -> Parsed:
        label = self._find_label(wide)
        self._check_mentions(wide)
        columns = [
            Column(each, self._marks(each)) for each in wide.series if self._takes(each, label)
        ]
        if not columns:
            raise self._table.refusal("there are no feature columns", self._table.header_line)
        series = {
            each.cell: each for each in [*(c.series for c in columns), *filter(None, [label])]
        }
        time = self._layout.time
        evidence = [*series, *(time if len(time) == 1 and not self.is_long else ())]
        mark = DecimalMark(wide.cells, evidence, self._table.separator, self._options.decimal)
        labels = None
        if label and self._kind:
            marks = self._marks(label).union(UNAVAILABLE if label.is_entity else ())
            labels = label, LabelReader(self._kind, marks, lambda: mark.value)
        parser = ChunkParser(columns, labels, lambda: mark.value)
        try:
            chunks = Spool((0, chunk) for chunk in parser.chunks(wide.rows))
        except AmbiguousNumber as error:
            place = series[error.column].place if error.column in series else ""
            raise bad_recording(self._table.path, str(error), error.line, place) from None
        if mark.thousands:
            self.summary.form.append(f"{mark.thousands} has a thousands separator")
        self.summary.rows = parser.rows
        return Parsed(columns, label, chunks, parser.unlabelled, usual_spellings(parser.classes))

    def _find_label(self, wide: Wide) -> Series | None:
        """In long form it may be a series, which can be named with or without its sensor."""
        if self._layout.label is not None:
            return wide.series[-1]
        wanted = (self._label or names.LABEL).casefold()
        found = [s for s in wide.series if wanted in (s.heading.casefold(), s.feature.casefold())]
        if not found and self.is_long:
            found = [s for s in wide.series if split_feature(s.feature)[1].casefold() == wanted]
        if len(found) > 1:
            some = ", ".join(repr(each.heading) for each in found[:8])
            raise self._table.refusal(f"the label could be any of {some}; choose with --label")
        if self._label and not found:
            headings = [each.heading for each in wide.series] or self._table.names
            raise no_such_column(self._table, self._label, "--label", headings)
        return found[0] if found else None

    def _takes(self, series: Series, label: Series | None) -> bool:
        """A column called "label" is never a feature, even when another column is predicted."""
        if series is label:
            return False
        is_own = entities.is_own(series.heading, self._options.own_entity_topics)
        if series.heading.casefold() == names.LABEL:
            self.summary.left_out[series.heading] = "another label"
        elif series.is_named(self._options.ignore):
            self.summary.left_out[series.heading] = "--ignore"
        elif is_own and not series.is_named(self._options.keep):
            self.summary.left_out[series.heading] = entities.OWN_ENTITY
        else:
            return True
        return False

    def _check_mentions(self, wide: Wide) -> None:
        """A misspelled name would otherwise be without effect."""
        headings = [heading(self._table, column) for column in range(len(self._table.names))]
        for flag, patterns in ("--ignore", self._options.ignore), ("--keep", self._options.keep):
            for pattern in patterns:
                in_header = any(names.matches(name, [pattern]) for name in headings)
                if not in_header and not any(each.is_named([pattern]) for each in wide.series):
                    raise no_such_column(self._table, pattern, flag, headings)

    def _marks(self, series: Series) -> frozenset[str]:
        return frozenset(map(str.casefold, series.values_in(self._options.missing)))

    def _leave_out(self, columns: dict[int, str]) -> None:
        self.summary.left_out |= {heading(self._table, c): why for c, why in columns.items()}
