"""Recognises features from time by name, since the journal stores nothing else about them."""

import re
from collections.abc import Container

CLOCK = "@clock"  # the built-in sensor. A real one of this name is refused
CLOCK_FEATURES = ("time_of_day", "weekday")

_FROM_PAST = re.compile(
    r"([^.]+\..+)\.(?:since_change|(?:mean|spread|trend|changes|lag)_\d+(?:ms|s|min|h))"
)


def parent_among(feature: str, channels: Container[str]) -> str | None:
    """The one of these channels from whose past a feature is derived, if any. Names are in full."""
    parts = _FROM_PAST.fullmatch(feature)
    return parts[1] if parts and parts[1] in channels else None


def is_from_time(feature: str, channels: Container[str]) -> bool:
    return feature.startswith(f"{CLOCK}.") or parent_among(feature, channels) is not None


def is_nonlinear(feature: str) -> bool:
    """Whether a feature from time is anything but a weighted sum of its channel's readings."""
    return not feature.rpartition(".")[2].startswith(("mean_", "trend_", "lag_"))
