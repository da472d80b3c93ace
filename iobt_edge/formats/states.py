"""Turns a channel's words into features, in the same way for live messages and for a file.

Each word gets a feature such as `mode=heat`, which is 1 while the channel says that word and 0
while it says another (one-hot encoding). What a value gives depends on the channel:

    the channel has said        a value gives
    only on, off and the like   1 or 0 under the channel's own name, as a switch
    any other word              a feature for each of its words, `off` included
    numbers first               the number; a word such as ERR is a missing reading
    ever new words              nothing, since it is an identifier

A value is a float, or text that is not a number. The caller parses numbers. NaN, and a word for
which `is_missing` holds, is a missing reading.

For live messages, call `read` with each value. For a column of a file, make two passes, so that a
word's feature is 0 in the rows before it first occurs. Neither pass keeps any rows.

>>> column, states = ["off", "heat", "unavailable", "Heat"], ChannelStates("mode")
>>> for cell in column:
...     states.learn(cell)
>>> states.features
['mode=off', 'mode=heat']
>>> [states.row(cell) for cell in column]
[[1.0, 0.0], [0.0, 1.0], [nan, nan], [0.0, 1.0]]

A channel for which `is_event` holds, such as a button's action, has no lasting state. Never hold
its value: in each frame or row without a word, encode `NO_WORD`, which gives zeros.
"""

import math
import re
import unicodedata
from collections.abc import Iterable

from iobt_edge.protocol import (
    MAX_NAME_LENGTH,
    SWITCH_WORDS,
    split_state,
    state_feature,
)

MAX_STATES = 24  # words of one channel that get a feature. Any further word gives zeros
MAX_NOVELTY = 16  # changes to a new word, less changes to a known one, that a state may make
MAX_WORD_LENGTH = 64  # characters. Longer text is a remark
MAX_DIGITS = 4  # in a word. Text with more is a time, an address or a serial number

NO_WORD = ""
UNAVAILABLE = ("unavailable", "unknown")  # how a hub says that a device has no state

_MISSING = frozenset({"nan", "null", "inf", "-inf", "n/a", "offline", *UNAVAILABLE})
_NO_WORDS = (NO_WORD, "none")
_EVENT = re.compile(r"(.*[./])?(action|click|event|event_type|gesture)", re.IGNORECASE)
_QUANTITY = re.compile(r"[-+]?\d+([.,]\d+ ?| |(?=°))\S{1,3}")  # such as 21 °C


def is_missing(text: str) -> bool:
    return _key(text) in _MISSING


def is_word(text: str) -> bool:
    """Whether text can name a state, unlike a remark, JSON, a time, an id or a quantity."""
    text = text.strip()
    return (
        len(text) <= MAX_WORD_LENGTH
        and text.isprintable()
        and not text.startswith(("[", "{"))
        and any(map(str.isalpha, text))
        and sum(map(str.isdigit, text)) <= MAX_DIGITS
        and not _QUANTITY.fullmatch(text)
        and not is_missing(text)
        and not is_no_word(text)
    )


def is_no_word(text: str) -> bool:
    """Whether text says that a channel is in none of its states."""
    return _key(text) in _NO_WORDS


def is_event(channel: str) -> bool:
    """Whether a channel's words are momentary events, going by its name."""
    return _EVENT.fullmatch(channel) is not None


def is_event_feature(feature: str) -> bool:
    return bool((state := split_state(feature)) and is_event(state[0]))


class ChannelStates:
    """The words of one channel. Letter case does not matter, and the first spelling is kept.

    Features are named after `channel`, which may include the sensor. With `always_text`, as for a
    dropdown, on and off are words from the start.
    """

    def __init__(self, channel: str, always_text: bool = False) -> None:
        self.channel = channel
        self.always_text = always_text or is_event(channel)
        self._words: dict[str, str] = {}  # each word's feature, by its key
        self._switch_words: dict[str, str] = {}  # their spellings, while it is only a switch
        self._is_numeric = False  # it has given a number
        self._has_own_feature = False  # one under the channel's own name
        self._novelty = 0
        self._last_key: str | None = None

    @property
    def words(self) -> list[str]:
        """Those that have a feature. A switch and a numeric channel have none."""
        return [state[1] for name in self._words.values() if (state := split_state(name))]

    @property
    def is_identifier(self) -> bool:
        """Whether it keeps giving new words. It stops being one if they come to repeat."""
        return self._novelty > MAX_NOVELTY

    @property
    def features(self) -> list[str]:
        """The names of the values in a `row`. There are none if the channel is to be left out."""
        words = [] if self.is_identifier else list(self._words.values())
        return [self.channel, *words] if self._is_numeric or self._switch_words else words

    def learn(self, value: str | float) -> None:
        """Take the channel's next value, and give it a feature if it is a new word."""
        if not isinstance(value, str):
            self._is_numeric |= not math.isnan(value)
            self._has_own_feature |= self._is_numeric
        elif (key := _key(value)) in SWITCH_WORDS and not (self._words or self.always_text):
            self._switch_words.setdefault(key, value)
            self._has_own_feature = True
        elif (self.always_text or not self._is_numeric) and is_word(value):
            if key != self._last_key:
                step = -1 if key in self._words else 1
                self._novelty = min(max(self._novelty + step, 0), 2 * MAX_NOVELTY)
            for word in *self._switch_words.values(), value:
                self._add(word)
            self._last_key, self._switch_words = key, {}

    def row(self, value: str | float) -> list[float]:
        """The value of each of `features`. It learns nothing."""
        encoded = self._encode(value)
        return [encoded[name] for name in self.features]

    def read(self, value: str | float) -> dict[str, float]:
        """Learn a live value, and return the readings that it gives, by feature. NaN is missing.

        A switch that has become a state still gives 1 and 0 under its own name, for the sake of
        the examples that were stored with that feature.
        """
        self.learn(value)
        readings = self._encode(value)
        if not self._has_own_feature:
            del readings[self.channel]
        return readings

    def adopt(self, features: Iterable[str]) -> None:
        """Replace the known words by those in these features, such as a sensor's stored ones."""
        self._words = {}
        for name in features:
            self._has_own_feature |= name == self.channel
            if (state := split_state(name)) and state[0] == self.channel:
                self._words.setdefault(_key(state[1]), name)

    def _add(self, word: str) -> None:
        name = state_feature(self.channel, unicodedata.normalize("NFC", word.strip()))
        if (
            len(self._words) < MAX_STATES
            and len(name) <= MAX_NAME_LENGTH
            and not self.is_identifier
        ):
            self._words.setdefault(_key(word), name)

    def _encode(self, value: str | float) -> dict[str, float]:
        if isinstance(value, str):
            key = _key(value)
            number, missing = SWITCH_WORDS.get(key, math.nan), key in _MISSING
        else:
            key, number, missing = None, value, math.isnan(value)
        readings = {
            name: math.nan if missing or self.is_identifier else float(word == key)
            for word, name in self._words.items()
        }
        return {self.channel: number} | readings


def _key(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).casefold()
