"""JSON payloads for the engine's events, as they are published and written to files."""

import math
from collections.abc import Mapping
from typing import Any

from iobt_edge.events import Explanation, Prediction, Selection, SensorChange, SiteChange

TIME_DECIMALS = 6
SCORE_DECIMALS = 4  # of confidence, trust, weight and relevance


def payload(
    event: Prediction | Selection | SensorChange | SiteChange, clock_offset: float = 0.0
) -> dict[str, Any]:
    """The event in plain JSON types. `event.time + clock_offset` must be Unix seconds."""
    time = round(float(event.time + clock_offset), TIME_DECIMALS)
    if isinstance(event, Prediction):
        return _prediction(event, time)
    if isinstance(event, Selection):
        return _selection(event, time)
    if isinstance(event, SiteChange):
        state = "unfamiliar" if event.sensors else "familiar"
        return {"state": state, "sensors": list(event.sensors), "since": time}
    return _sensor_change(event, time, clock_offset)


def explanation(explained: Explanation, clock_offset: float) -> dict[str, Any]:
    votes = [
        {"vote": vote, "weight": _score(weight), "readings": _readings(readings)}
        for vote, weight, readings in explained.votes
    ]
    return payload(explained.prediction, clock_offset) | {"votes": votes}


def _readings(readings: Mapping[str, float]) -> dict[str, float | None]:
    """Rounded to the digits of a float32."""
    return {f: None if math.isnan(v) else float(f"{v:.7g}") for f, v in readings.items()}


def _prediction(event: Prediction, time: float) -> dict[str, Any]:
    # A predicted number is not rounded: only the user knows which digits matter.
    answer = event.prediction
    fields: dict[str, Any] = {
        "time": time,
        "seq": int(event.seq),
        "task": event.task,
        "prediction": answer if answer is None or isinstance(answer, str) else float(answer),
        "confidence": _score(event.confidence),
        "members": int(event.members),
        "distrusted": list(event.distrusted),
        "quarantined": list(event.quarantined),
    }
    if event.interval is not None:
        fields["interval"] = [float(bound) for bound in event.interval]
    if event.reason is not None:
        fields["reason"] = event.reason
    return fields


def _sensor_change(event: SensorChange, time: float, clock_offset: float) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "sensor": event.sensor,
        "state": event.state.value,
        "trust": _score(event.trust),
        "reason": event.reason,
        "since": time,
    }
    if event.onset is not None:
        fields["onset"] = round(event.onset + clock_offset, TIME_DECIMALS)
    if event.confirmed:
        fields["confirmed"] = True
    if event.kind is not None:
        fields["fault"] = event.kind.value
    if event.feature is not None:
        fields["feature"] = event.feature
    return fields


def _selection(event: Selection, time: float) -> dict[str, Any]:
    members = [
        {"features": list(m.features), "sensors": list(m.sensors), "weight": _score(m.weight)}
        for m in event.members
    ]
    return {
        "time": time,
        "task": event.task,
        "members": members,
        "tolerates": int(event.tolerates),
        "shortfall": event.shortfall,
        "relevance": {feature: _score(bits) for feature, bits in event.relevance.items()},
        "reserve": list(event.reserve),
        "unneeded": list(event.unneeded),
        "traffic_saved": round(event.traffic_saved, 1),
        "context": event.context,
    }


def _score(value: float) -> float:
    return round(float(value), SCORE_DECIMALS)
