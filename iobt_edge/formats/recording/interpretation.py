"""What each column of a surveyed file means. Columns are numbered as in a `Chunk`."""

from iobt_edge.formats.recording import columns, entities, holding
from iobt_edge.formats.recording.counters import kind_of_counter
from iobt_edge.formats.recording.holding import Reporting
from iobt_edge.formats.recording.masking import missing_numbers
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.parsing import Chunk, Column
from iobt_edge.formats.recording.survey import Survey
from iobt_edge.protocol import ERROR_CODES, Kind, split_feature
from iobt_edge.sources import Source

MAX_SILENCE: float = Source.model_fields["max_silence"].default  # seconds, as in the daemon


class Interpretation:
    """It adds what it decides to the survey's summary."""

    def __init__(self, survey: Survey, kind: Kind | None, options: ReadOptions) -> None:
        self._survey, self._options, parsed = survey, options, survey.parsed
        sample = parsed.sample(survey.summary.rows)
        self._taken = {n: c for n, c in enumerate(parsed.columns) if self._takes(n, c, sample)}
        self._series = {n: column.series for n, column in self._taken.items()}
        self._label = len(parsed.columns)
        if parsed.label and kind and not options.label_file:
            self._series[self._label] = parsed.label

        features = columns.unique_features(list(self._taken.values()))
        encodings = {n: columns.encoding_of(c, next(features)) for n, c in self._taken.items()}
        self.respellings = parsed.respellings
        self.encoder = columns.Encoder(encodings)
        self.masked = missing_numbers(self._series, parsed.chunks, sample, options)
        # The engine knows an error code by its distance from the readings before it.
        known = ((n, code) for n, code in self.masked if code in ERROR_CODES and n != self._label)
        self.reportable = {(n, code) for n, code in known if sample.values[0, n] != code}
        self._is_history = any(series.is_entity for series in self._series.values())
        self.held = self._find_held(sample, kind)
        self.held_features = [f for n in self.held if n in encodings for f in encodings[n].features]
        self.max_silence = entities.MAX_SILENCE if self._is_history else MAX_SILENCE
        self._summarise(encodings)

    def _takes(self, n: int, column: Column, sample: Chunk) -> bool:
        series = column.series
        if not series.feature and not column.cells:
            return False  # an empty column without a name is not worth a mention
        if series.is_named(self._options.keep):
            return True
        times = sample.times if self._survey.clock else None
        is_alone = len(self._survey.parsed.columns) == 1 and series.feature
        why = (
            (None if is_alone else kind_of_counter(series.feature, times, sample.values[:, n]))
            or (
                entities.why_not_taken(series.heading, series.feature) if series.is_entity else None
            )
            or columns.why_unusable(column, sample.values[:, n])
        )
        if why:
            self._survey.summary.left_out[series.heading] = why
        return not why

    def _find_held(self, sample: Chunk, kind: Kind | None) -> list[int]:
        if self._options.empty == "missing":
            return []
        rows = self._survey.summary.rows
        held = [n for n, c in self._taken.items() if not c.is_event and 0 < c.cells < rows]
        is_event_log = self._options.empty == "unchanged" or self._is_history
        if held and not is_event_log:
            held, is_event_log = self._reported_on_change(sample, held)
        if self._label in self._series and is_event_log and None in sample.labels:
            is_class = kind is Kind.CLASSIFICATION and holding.lists_changes(sample.labels)
            if is_class or self._series[self._label].is_entity:
                held.append(self._label)
        return held

    def _reported_on_change(self, sample: Chunk, with_gaps: list[int]) -> tuple[list[int], bool]:
        """Those columns, and whether the file as a whole is an event log.

        Scattered readings may have been lost at random, so they need another sign in the file.
        """
        found = {n: holding.reporting_of(sample, n) for n in with_gaps}
        has_events = holding.rows_are_events(sample, list(self._taken))
        if not (has_events or self._survey.is_long or Reporting.ON_CHANGE in found.values()):
            return [], False
        held = [n for n in found if found[n] is not Reporting.PERIODIC]
        clear = sum(found[n] is not Reporting.RARE for n in held)
        return held, has_events and 2 * clear > len(self._taken)

    def _summarise(self, encodings: dict[int, columns.Encoding]) -> None:
        summary, parsed = self._survey.summary, self._survey.parsed
        summary.label = parsed.label.heading if parsed.label else "none"
        summary.sensors = list(dict.fromkeys(split_feature(f)[0] for f in self.encoder.features))
        summary.held = [self._series[n].heading for n in self.held]
        for (n, number), count in self.masked.items():
            summary.missing[self._series[n].heading, f"{number:.10g}"] = count
        for mark, count in parsed.unlabelled.items():
            summary.missing[summary.label, repr(mark)] = count
        for n, column in self._taken.items():
            name = column.series.heading
            if encodings[n].has_states:
                summary.states[name] = column.states.words
            for code in filter(column.counts.get, encodings[n].unreadable):
                summary.missing[name, repr(column.words[code][:20])] += column.counts[code]
            if not (n in self.held or self._survey.is_long or column.is_event):
                summary.empty += summary.rows - column.cells
