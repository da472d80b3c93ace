"""JSON payloads for the engine's events, as they are published and written to files."""

import math
from collections.abc import Mapping
from typing import Any

from iobt_edge.events import (
    ClassChange,
    ExpectedScore,
    Explanation,
    Factor,
    Prediction,
    Selection,
    SensorChange,
    SiteChange,
)

TIME_DECIMALS = 6
SCORE_DECIMALS = 4  # of confidence, trust, weight and relevance

_SCALES = {decimals: 10.0**decimals for decimals in (TIME_DECIMALS, SCORE_DECIMALS)}
_EXACT_BELOW = 2.0**52  # under this, a float holds every multiple of a half


def payload(
    event: Prediction | ClassChange | Selection | SensorChange | SiteChange,
    clock_offset: float = 0.0,
) -> dict[str, Any]:
    """The event in plain JSON types. `event.time + clock_offset` must be Unix seconds."""
    time = unix_time(event.time, clock_offset)
    if isinstance(event, Prediction):
        return _prediction(event, time, clock_offset)
    if isinstance(event, ClassChange):
        return _class_change(event, time)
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
    rival = {} if explained.rival is None else {"rival": explained.rival}
    why = [_factor(factor) for factor in explained.why]
    return payload(explained.prediction, clock_offset) | rival | {"why": why, "votes": votes}


def expected_payload(expected: ExpectedScore) -> dict[str, Any]:
    classes = [
        {"class": name, "runs": expected.runs[name], "recall": recall and _score(recall)}
        for name, recall in expected.by_class.items()
    ]
    score = expected.score and _score(expected.score)
    return {"score": score, "classes": classes, "reason": expected.reason}


def unix_time(time: float, clock_offset: float) -> float:
    return _rounded(float(time + clock_offset), TIME_DECIMALS)


def _readings(readings: Mapping[str, float]) -> dict[str, float | None]:
    return {feature: _reading(value) for feature, value in readings.items()}


def _reading(value: float) -> float | None:
    """Rounded to the digits of a float32."""
    return None if math.isnan(value) else float(f"{value:.7g}")


def _factor(factor: Factor) -> dict[str, Any]:
    feature, value, usual, rival_usual, effect = factor
    fields = {"feature": feature, "value": _reading(value), "usual": _reading(usual)}
    if rival_usual is None:
        return fields | {"effect": _reading(effect)}
    return fields | {"rival_usual": _reading(rival_usual), "share": _score(effect)}


def _answer(answer: str | float | None) -> str | float | None:
    """A number is not rounded: only the user knows which digits matter."""
    return answer if answer is None or isinstance(answer, str) else float(answer)


def _prediction(event: Prediction, time: float, clock_offset: float) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "time": time,
        "seq": int(event.seq),
        "task": event.task,
        "prediction": _answer(event.prediction),
        "vote": _answer(event.vote),
        "confidence": _score(event.confidence),
        "members": int(event.members),
        "distrusted": list(event.distrusted),
        "quarantined": list(event.quarantined),
    }
    if event.since is not None:
        fields["since"] = unix_time(event.since, clock_offset)
    if event.interval is not None:
        fields["interval"] = [float(bound) for bound in event.interval]
    if event.reason is not None:
        fields["reason"] = event.reason
    return fields


def _class_change(event: ClassChange, time: float) -> dict[str, Any]:
    return {
        "time": time,
        "seq": int(event.seq),
        "task": event.task,
        "from": event.old,
        "to": event.new,
        "lasted": round(event.lasted, TIME_DECIMALS),
        "confidence": _score(event.confidence),
        "why": [_factor(factor) for factor in event.why],
    }


def _sensor_change(event: SensorChange, time: float, clock_offset: float) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "sensor": event.sensor,
        "state": event.state.value,
        "trust": _score(event.trust),
        "reason": event.reason,
        "since": time,
    }
    if event.onset is not None:
        fields["onset"] = unix_time(event.onset, clock_offset)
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
        "expected": expected_payload(event.expected),
    }


def _score(value: float) -> float:
    return _rounded(float(value), SCORE_DECIMALS)


def _rounded(value: float, decimals: int) -> float:
    """The same as `round(value, decimals)`, which is slow because it goes by way of text."""
    scale = _SCALES[decimals]
    if 0 < (scaled := value * scale) < _EXACT_BELOW:
        nearest = (scaled + 0.5) // 1
        if -0.5 < scaled - nearest < 0.5:  # a tie may be due to the product's own rounding
            return nearest / scale
    return round(value, decimals)
