"""An audit as a JSON document."""

from typing import Any

import orjson

from iobt_edge.audit.findings import Channel, Findings, Sensor
from iobt_edge.audit.periods import Fault, Period, Symptom
from iobt_edge.formats.recording.reader import Recording


def document(findings: Findings, recording: Recording) -> bytes:
    def period(period: Period) -> dict[str, Any]:
        end = None if period.end is None else recording.as_written(period.end)
        return {"start": recording.as_written(period.start), "end": end}

    def symptom(symptom: Symptom) -> dict[str, Any]:
        return {
            "kind": symptom.kind,
            "feature": symptom.feature,
            "found": recording.as_written(symptom.found),
            "reason": symptom.reason,
        }

    def fault(fault: Fault) -> dict[str, Any]:
        main, *others = map(symptom, fault.symptoms)
        return period(fault) | main | {"also": others}

    def sensor(sensor: Sensor) -> dict[str, Any]:
        return {
            "sensor": sensor.name,
            "faults": [fault(each) for each in sensor.faults.listed],
            "absences": [period(each) for each in sensor.absences.listed],
            "unlisted_faults": sensor.faults.unlisted,
            "unlisted_absences": sensor.absences.unlisted,
            "peers": sensor.peers,
            "channels": [_channel(each) for each in sensor.channels],
        }

    fields = {
        "rows": findings.rows,
        "times": "recorded" if recording.has_times else "rows",
        **period(Period(findings.start, findings.end)),
        "sensors": [sensor(each) for each in findings.sensors],
        "switched_off": findings.switched_off,
        "unfamiliar": [period(p) | {"sensors": p.sensors} for p in findings.unfamiliar.listed],
        "unlisted_unfamiliar": findings.unfamiliar.unlisted,
    }
    return orjson.dumps(fields, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def _channel(channel: Channel) -> dict[str, Any]:
    check, usual = channel.check, channel.usual_range
    return {
        "feature": channel.feature,
        "readings": channel.readings,
        "usual_range": usual and [_rounded(bound) for bound in usual],
        "checked": channel.rating,
        "typical_error": check and _rounded(check.typical_error),
        "detectable_error": check and _rounded(check.detectable_error),
    }


def _rounded(value: float | None) -> float | None:
    """To the digits of a float32."""
    return None if value is None else float(f"{value:.7g}")
