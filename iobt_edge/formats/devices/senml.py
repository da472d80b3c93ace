"""SenML packs in JSON (RFC 8428)."""

from collections import defaultdict
from typing import Any

from iobt_edge.formats.devices.decoder import Decoder
from iobt_edge.formats.devices.field_filter import COUNTER
from iobt_edge.formats.devices.messages import Decoded, Ignored, with_key
from iobt_edge.formats.payloads import as_number, as_time, check_records, parse
from iobt_edge.protocol import DEFAULT_CHANNEL, Refusal, check_name

VERSION = 10
RELATIVE_BELOW = 2**28  # RFC 8428: a smaller time is relative to now

_TEXT = ("bn", "n", "bu", "u", "vs", "vd")
_NUMBERS = ("bt", "t", "bv", "v", "bs", "s", "bver")


class SenmlDecoder(Decoder):
    """The sensor is the base name, or the topic if there is none. The channel is the name."""

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        pack = parse(payload)
        if not isinstance(pack, list) or not all(isinstance(record, dict) for record in pack):
            raise Refusal("malformed", "a SenML pack is a JSON list of records")
        check_records(len(pack))
        values: dict[tuple[float, str], dict[str, Any]] = defaultdict(dict)
        exclude: dict[str, dict[str, str]] = defaultdict(dict)
        base: dict[str, Any] = {}
        for record in pack:
            if why := _not_understood(record):
                return [Ignored(why)]
            base |= {key: record[key] for key in ("bn", "bt", "bu", "bv") if key in record}
            sensor = base.get("bn", "").rstrip(":/") or topic
            channel = record.get("n") or record.get("u") or base.get("bu") or DEFAULT_CHANNEL
            check_name("the sensor", sensor)
            moment = (base.get("bt", 0) + record.get("t", 0), sensor)
            if "v" in record:
                values[moment][channel] = base.get("bv", 0) + record["v"]
            elif "vb" in record or "vs" in record:
                values[moment][channel] = record.get("vb", record.get("vs"))
            elif label := next((key for key in ("s", "vd") if key in record), None):
                values[moment][channel] = record[label]
                exclude[sensor][channel] = COUNTER if label == "s" else "binary data"

        reports: list[Decoded] = []
        for time, sensor in sorted(values, key=lambda key: (key[0] < RELATIVE_BELOW, key[0])):
            report, said = self._report(sensor, as_time(time)), values[time, sensor]
            self._fields.apply(report, said, exclude[sensor])
            report.void += (name for name in report.skipped if isinstance(said.get(name), str))
            reports.append(with_key(report, report.time))
        return reports or [Ignored("the pack holds no values")]


def _not_understood(record: dict[str, Any]) -> str | None:
    """The reason why RFC 8428 forbids using a pack with this record, or None."""
    for label, value in record.items():
        if label.endswith("_"):
            return f"the pack cannot be used without understanding {label!r:.40}"
        if label in _TEXT and not isinstance(value, str):
            raise Refusal("malformed", f"SenML's {label} must be text")
        if label in _NUMBERS and (isinstance(value, str) or as_number(value) is None):
            raise Refusal("malformed", f"SenML's {label} must be a number")
    if record.get("bver", VERSION) > VERSION:
        return f"the pack is of a later version than {VERSION}"
    return None
