"""Influx line protocol, as Telegraf sends it: `measurement,tag=a field=1i,other=2.5 time`."""

import re
from collections.abc import Iterator

from iobt_edge.formats.devices.decoder import Decoder, LruDict
from iobt_edge.formats.devices.mapping import fill_name
from iobt_edge.formats.devices.messages import Decoded, Ignored, Report, oldest_first, with_key
from iobt_edge.formats.payloads import as_text, as_time, check_channels, check_records
from iobt_edge.protocol import Refusal, check_name
from iobt_edge.sources import Source

# Possessive quantifiers rule out backtracking, so matching takes linear time on any line.
# A line ends at a newline, unless that is inside a quoted value.
_WORD = r"(?:[^\\, =\r\n]|\\.)++"
_BARE = r"(?:[^\\, \r\n]|\\.)++"
_VALUE = rf'(?:"(?:[^\\"]|\\[\s\S])*+"|(?!"){_BARE})'
_TAG = re.compile(rf",({_WORD})=({_BARE})")
_FIELD = re.compile(rf"({_WORD})=({_VALUE})")
_LINE = re.compile(
    rf"({_BARE})((?:,{_WORD}={_BARE})*+)"
    rf" ++({_WORD}={_VALUE}(?:,{_WORD}={_VALUE})*+)"
    r"(?: ++(-?\d++))?[^\S\n]*+(?:\n|\Z)"
)
_BLANKS_AND_COMMENTS = re.compile(r"(?:\s++|#.*+)*+")
_ESCAPE = re.compile(r'\\([, ="\\])')
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}


class InfluxDecoder(Decoder):
    """Tags name the sensor, and fields are its channels."""

    interval = 60  # Telegraf's default is 10 s, but slow inputs are often read once a minute

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._units = LruDict[str, int]()  # by name, a hash of the first Modbus unit seen

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        text = as_text(payload)
        check_records(text.count("\n") + 1)
        reports = [self._read(parts, number) for parts, number in _lines(text)]
        return oldest_first(reports) or [Ignored("the message holds no lines")]

    def _read(self, parts: re.Match[str], number: int) -> Report:
        measurement, tag_set, field_set, stamp = parts.groups()
        tags = {_unescape(key): _unescape(value) for key, value in _TAG.findall(tag_set)}
        fields = _FIELD.findall(field_set)
        check_channels(len(fields))
        report = self._report(self._name(_unescape(measurement), tags), as_time(stamp))
        self._fields.apply(report, {_unescape(key): _value(value, number) for key, value in fields})
        return with_key(report, stamp)

    def _name(self, measurement: str, tags: dict[str, str]) -> str:
        if self.source.name:
            return fill_name(self.source.name, {**tags, "measurement": measurement})
        # A Modbus device is identified by its `name`, whatever `type` of register was read.
        unit = tags.pop("slave_id", None) if "name" in tags else None
        if unit:
            tags.pop("type", None)
        levels = [tags.pop("host", None), measurement, tags.pop("name", None)]
        name = "/".join(filter(None, [*levels, *(tags[key] for key in sorted(tags))]))
        if unit:
            check_name("the sensor", name)
            first = self._units[name] = self._units.get(name, hash(unit))
            if first != hash(unit):
                return f"{name}/{unit}"
        return name


def _lines(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """The parts of each line that holds data, and its number."""
    start, end, number = 0, 0, 1
    while (blanks := _BLANKS_AND_COMMENTS.match(text, end)) and blanks.end() < len(text):
        number += text.count("\n", start, blanks.end())
        if not (parts := _LINE.match(text, blanks.end())):
            advice = 'Telegraf needs data_format = "influx"'
            raise Refusal("malformed", f"line {number} is not Influx line protocol; {advice}")
        yield parts, number
        start, end = parts.span()


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def _value(text: str, number: int) -> object:
    if text.startswith('"'):
        return _unescape(text[1:-1])
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    try:
        return float(text.removesuffix("i").removesuffix("u"))
    except ValueError:
        raise Refusal("malformed", f"line {number} has the value {text!r:.40}") from None
