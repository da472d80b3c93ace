"""Decides what a parsed column is: a sensor's numbers, its text states, or nothing of use."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.parsing import MISSING, NO_TEXT, OTHER_WORD, BadCell, Chunk, Column
from iobt_edge.formats.states import NO_WORD, is_no_word
from iobt_edge.protocol import SWITCH_WORDS, Refusal, check_name, split_feature

MIN_REMARKS = 3  # from which text that never recurs is taken for remarks
MIN_LONG_ID = 100_000  # beyond any 16-bit reading
REMARK, IDENTIFIER = "remarks", "an identifier"


class Encoding(NamedTuple):
    """How a column's cells become features."""

    features: list[str]
    by_code: NDArray[np.float64]  # the features' values for a cell without a number
    for_number: list[float]  # their values for a cell with one. The first is replaced by it
    unreadable: list[int]  # the codes of the texts that count as missing readings
    has_states: bool = False


def why_unusable(column: Column, sample: NDArray[np.float64]) -> str | None:
    """The reason to leave a column out, going by its name, its words and some of its numbers."""
    stem, words = names.stem(column.series.heading), _words(column)
    if not column.cells and "." not in stem:  # a sensor.channel was meant to be there
        return "empty"
    if stem in names.REMARKS and not column.numbers:
        return REMARK
    if _is_identifier(stem, sample[~np.isnan(sample)]):
        return IDENTIFIER
    if not column.series.feature and words:
        return "no name"
    if not words or _is_numeric(column):
        return None
    if stem.rpartition(".")[2].rpartition("_")[2] == "id":  # as live, its text is no state
        return IDENTIFIER
    if column.states.is_identifier or not column.states.features:
        return REMARK if any(" " in column.words[code] for code in words) else IDENTIFIER
    if column.is_event or not column.states.words:
        return None
    if len(column.states.words) == 1 and not column.numbers:
        return f"only ever {column.states.words[0]!r}"
    is_prose = len(words) >= MIN_REMARKS and all(" " in column.words[code] for code in words)
    return REMARK if is_prose and all(column.counts[code] == 1 for code in words) else None


def encoding_of(column: Column, feature: str) -> Encoding:
    """`feature` is the column's own name, made unique."""
    if _is_numeric(column) or not column.states.words:
        return _as_numbers(column, feature)
    states = column.states
    if column.numbers:
        states.learn(0.0)
    rows = [states.row(word or "?") for word in column.words]  # "?" stands for any other word
    unreadable = [
        code
        for code in range(MISSING, len(rows))
        if column.is_missing(code) and (code == MISSING or not is_no_word(column.words[code]))
    ]
    by_code = np.array(rows)
    by_code[unreadable] = np.nan
    by_code[NO_TEXT] = states.row(NO_WORD) if column.is_event else np.nan
    prefix = feature if "." in feature else f"{feature}.{split_feature(feature)[1]}"
    features = [name.replace(states.channel, prefix, 1) for name in states.features]
    return Encoding(features, by_code, states.row(0.0), unreadable, has_states=True)


def unique_features(columns: Sequence[Column]) -> Iterator[str]:
    """Each column's feature. A name that is taken gets a number, as in temp_2."""
    wanted = {split_feature(column.series.feature) for column in columns}
    taken: set[tuple[str, str]] = set()
    for column in columns:
        name, copy = column.series.feature, 1
        while split_feature(name) in taken or (copy > 1 and split_feature(name) in wanted):
            name = f"{column.series.feature}_{(copy := copy + 1)}"
        sensor, channel = split_feature(name)
        taken.add((sensor, channel))
        if not name:
            advice = f"name it, or give --ignore {column.series.heading!r}"
            raise BadCell(f"the column has values but no name; {advice}", 0, column.series)
        try:
            check_name("the sensor", sensor)
            check_name("the channel", channel)
        except Refusal as refusal:
            raise BadCell(str(refusal), 0, column.series) from None
        yield name


class Encoder:
    """Turns a chunk's columns into features. `encodings` has those taken, by their place."""

    def __init__(self, encodings: dict[int, Encoding]) -> None:
        self.features = tuple(name for each in encodings.values() for name in each.features)
        self._sources = [place for place, each in encodings.items() for _ in each.features]
        self._with_words = [
            (place, self._sources.index(place), each)
            for place, each in encodings.items()
            if not np.isnan(each.by_code).all()
        ]

    def encode(self, chunk: Chunk) -> NDArray[np.float64]:
        values = chunk.values.take(self._sources, axis=1)
        for place, start, encoding in self._with_words:
            its = encoding.by_code[chunk.codes[:, place]]
            numeric = ~np.isnan(chunk.values[:, place])
            its[numeric] = encoding.for_number
            its[numeric, 0] = chunk.values[numeric, place]
            values[:, start : start + its.shape[1]] = its
        return values


def _is_identifier(stem: str, numbers: NDArray[np.float64]) -> bool:
    """The name is not enough: `motor_id` may be a current, and `sn` a signal-to-noise ratio."""
    if (numbers != numbers.round()).any():
        return False
    if stem.rpartition(".")[2] in names.IDENTIFIERS:
        return True
    is_called_id = "." not in stem and stem.endswith("_id")
    return is_called_id and (len(np.unique(numbers)) <= 1 or bool(numbers.min() >= MIN_LONG_ID))


def _words(column: Column) -> list[int]:
    """The codes of its texts that are not marks for a missing value."""
    return [code for code in column.counts if not column.is_missing(code)]


def _is_numeric(column: Column) -> bool:
    """Whether its words are only interruptions, such as a historian's "I/O Timeout"."""
    words = _words(column)
    is_one_word = len(words) == 1 and not any(map(str.isdigit, column.words[words[0]]))
    cells = sum(column.counts[code] for code in words)
    return column.numbers > 0 and (column.numbers >= cells or is_one_word)


def _as_numbers(column: Column, feature: str) -> Encoding:
    """A word is a failed reading, as it is live. Text with digits is an unreadable number."""
    by_code = np.full((len(column.words), 1), math.nan)
    for code in _words(column):
        word = column.words[code]
        if code == OTHER_WORD or any(map(str.isdigit, word)):
            advice = "correct it, or give --missing for the cell or --ignore for the column"
            problem = f"{word[:40] or 'its text'!r} is not a number; {advice}"
            raise BadCell(problem, column.first_lines[code], column.series)
        by_code[code] = SWITCH_WORDS.get(word.casefold(), math.nan)
    unreadable = [code for code in column.counts if math.isnan(by_code[code, 0])]
    return Encoding([feature], by_code, [0.0], unreadable)
