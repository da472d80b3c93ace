"""Decides which of a message's values are readings, and records why the others are not."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import translate
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from iobt_edge.formats.devices.messages import Report
from iobt_edge.formats.payloads import as_number, check_channels
from iobt_edge.formats.states import UNAVAILABLE, is_missing, is_no_word, is_word
from iobt_edge.protocol import DEFAULT_CHANNEL, MAX_MAGNITUDE, Refusal, check_name
from iobt_edge.sources import Source

LINK, BATTERY, COUNTER, ID, CLOCK = "link quality", "battery", "a counter", "an id", "a clock"
OTHER_UNIT, HOUSEKEEPING = "the same in another unit", "housekeeping"
MISSING, NOT_A_NUMBER = "no value now", "not a number"
NOT_A_STATE = "text that is no state, such as a time, an id or a remark"
IDENTIFIER = "it keeps giving new words, as an id does"

MAX_LIST = 16  # values that are read as numbered channels, such as a meter's phases
MAX_CACHED = 16_384  # channels whose rule is remembered
MIN_RATE, MAX_RATE = 1e-3, 1e7  # samples a second


class Rule(NamedTuple):
    """Leave out the channels whose path ends in one of `names`, which are space-separated globs.

    `beside` is a regex and its replacement. If it is set, a channel is left out only when the
    message also has the channel that the substitution names, such as `temp_c` beside `temp_f`.
    A channel that matches one of the globs in `unless` is not left out.
    """

    why: str
    names: str
    beside: tuple[str, str] | None = None
    unless: str = ""


_RADAR_SIGNALS = (
    "*move_energy *moving_energy *movement_energy *motion_energy *still_energy *static_energy "
    "*stationary_energy *existence_energy *target_energy"
)

# These values track time or radio conditions. A model that uses them fits for a while, then fails.
DEFAULT_RULES = (
    Rule(LINK, "linkquality link_quality lqi rssi *_rssi snr wifi_signal* signal_strength"),
    Rule(BATTERY, "battery* *_battery *_battery_* batt batt_* bat bat_* batv vbat vbatt vdd"),
    Rule(COUNTER, "counter *_counter seq sequence fcnt f_cnt msg_count boot_count"),
    Rule(COUNTER, "total *_total energy *_energy energy_* kwh *_kwh", unless=_RADAR_SIGNALS),
    Rule(ID, "id *_id deviceid endpoint uuid mac serial serial_number version *_version firmware"),
    Rule(CLOCK, "time timestamp ts *_ts *_at date epoch unixtime last_seen uptime* *_uptime*"),
    Rule(OTHER_UNIT, "tf temp*f *_f", beside=("f$", "c")),
    Rule(OTHER_UNIT, "*_km_h *_mi_h", beside=("(km|mi)_h$", "m_s")),
)

# Text under these names describes the device or its readings. This holds for every source.
_DESCRIPTION = Rule(
    "a description",
    "unit units *_unit unit_of_measurement uom name friendly_name device sensor model manufacturer "
    "vendor id *_id mac serial serial_number version *_version firmware",
)


class FieldFilter:
    """Applies a source's `skip`, `take` and `only`, in that order, and then a preset's rules."""

    def __init__(self, source: Source, rules: Iterable[Rule]) -> None:
        self._skip, self._take, self._only = (
            _any_of(pattern + below for pattern in patterns for below in ("", ".*", "/*"))
            for patterns in (source.skip, source.take, source.only)
        )
        self._restricted = bool(source.only)
        self._rules = [(_any_of(r.names.split()), _any_of(r.unless.split()), r) for r in rules]
        self._descriptions = _any_of(_DESCRIPTION.names.split())
        self._rule_for = lru_cache(MAX_CACHED)(self._find_rule)

    def apply(
        self, report: Report, values: Mapping[str, Any], exclude: Mapping[str, str] | None = None
    ) -> Report:
        """Add `values` to the report. `exclude` gives other paths to leave out, and why."""
        if report.rate is None:
            values = _number_short_lists(values)
        present = {_normalised(path) for path in values}
        for path, value in values.items():
            check_name("the channel", path)
            named_by = report.sensor if path == DEFAULT_CHANNEL else ""
            is_text = isinstance(value, str) and as_number(value) is None
            rule = self._rule_for(path, named_by, is_text, exclude.get(path) if exclude else None)
            if rule and (not rule.beside or re.sub(*rule.beside, _normalised(path)) in present):
                report.skipped[path] = rule.why
            elif isinstance(value, list):
                _take_list(report, path, value)
            else:
                _take_value(report, path, value)
        check_channels(len(report.readings))
        if not report.waves:
            report.rate = None
        elif len({len(samples) for samples in report.waves.values()}) > 1:
            raise Refusal("bad_block", "a block's channels must be of one length; skip other lists")
        return report

    def _find_rule(
        self, path: str, sensor: str, is_text: bool, excluded_as: str | None
    ) -> Rule | None:
        """`sensor` is given for a bare value, since then its name says what is measured."""
        own = _endings(path, r"(\.\d+)+$")
        endings = own | _endings(sensor, r"_\d+$") if sensor else own

        def named(patterns: re.Pattern[str], among: set[str] = endings) -> bool:
            return any(map(patterns.match, among))

        if named(self._skip):
            return Rule("named in skip", path)
        if named(self._take) or named(self._only):
            return None
        if self._restricted:
            return Rule("not named in only", path)
        if excluded_as:
            return Rule(excluded_as, path)
        for names, unless, rule in self._rules:
            if named(names, own if rule.beside else endings) and not named(unless):
                return rule
        return _DESCRIPTION if is_text and named(self._descriptions, own) else None


def is_unavailable(value: object) -> bool:
    """Whether a value is one of the words with which a hub says that a device has no state."""
    return isinstance(value, str) and value.strip().lower() in UNAVAILABLE


def take_rate(values: dict[str, Any], path: str) -> float | None:
    """Remove and return a block's sample rate. If there is no list, it stays as a channel."""
    if path not in values or not any(map(_is_samples, values.values())):
        return None
    rate = as_number(values.pop(path))
    if rate is None or not MIN_RATE <= rate <= MAX_RATE:
        raise Refusal("bad_block", f"{path} must be {MIN_RATE:g} to {MAX_RATE:g} samples a second")
    return rate


def _normalised(name: str) -> str:
    return name.lower().replace("-", "_").replace(" ", "_")


def _endings(path: str, numbering: str) -> set[str]:
    """Each run of parts that ends a path, both with and without the regex `numbering`."""
    name = re.sub(numbering, "", plain := _normalised(path))
    starts = [0, *(separator.end() for separator in re.finditer("[./]", name))]
    return {whole[start:] for start in starts for whole in (name, plain)}


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    literal = (re.sub(r"([\[?])", r"[\1]", _normalised(pattern)) for pattern in patterns)
    return re.compile("|".join(map(translate, literal)) or "(?!)")


def _is_samples(value: object) -> bool:
    if not isinstance(value, list):
        return False
    first = next((item for item in value if item is not None), None)
    return isinstance(first, int | float) or as_number(first) is not None


def _number_short_lists(values: Mapping[str, Any]) -> dict[str, Any]:
    numbered: dict[str, Any] = {}
    for path, value in values.items():
        if _is_samples(value) and len(value) <= MAX_LIST:
            numbered |= {f"{path}.{index}": item for index, item in enumerate(value)}
        else:
            numbered[path] = value
    return numbered


def _take_value(report: Report, path: str, value: object) -> None:
    """A word is void until it is known to be a state, which depends on its channel's past."""
    if (number := as_number(value)) is not None:
        report.readings[path] = number
        if isinstance(value, str) and value.strip().isalpha():  # a word of a switch
            report.words[path] = value
    elif not isinstance(value, str):
        _void(report, path, MISSING if isinstance(value, int | float | None) else NOT_A_NUMBER)
    elif is_word(value) or is_no_word(value):
        report.words[path] = value
        _void(report, path, MISSING if is_no_word(value) else NOT_A_NUMBER)
    else:
        _void(report, path, MISSING if is_missing(value) else NOT_A_STATE)


def _void(report: Report, path: str, why: str) -> None:
    report.skipped[path] = why
    report.void.append(path)


def _take_list(report: Report, path: str, values: list[Any]) -> None:
    if not _is_samples(values):
        _void(report, path, "not a list of numbers")
    elif report.rate is not None:
        try:
            samples = np.array(values, np.float64)
        except (TypeError, ValueError, OverflowError):
            raise Refusal("bad_block", f"the samples of {path} must be numbers or null") from None
        samples[~(np.abs(samples) <= MAX_MAGNITUDE)] = np.nan
        report.waves[path] = samples
    else:
        _void(report, path, f"a list of over {MAX_LIST} values, and no rate to make it a block")
