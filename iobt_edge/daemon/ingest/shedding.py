"""Which waiting readings to give up when there are too many. No I/O, and no clock."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

OVERHEAD = 256  # bytes that weigh about as much, to hold or to read, as a message does in itself

Reading = tuple[str, bytes, float, bool]  # topic, payload, arrival, and whether its age is unknown


@dataclass(slots=True)
class WaitingLabel:
    topic: str
    payload: bytes
    retained: bool = False
    waited: bool = False  # in the broker
    orphaned: bool = False  # the readings that it was about were shed


Entry = Reading | WaitingLabel


def weight(topic: str, payload: bytes) -> int:
    return OVERHEAD + len(topic) + len(payload)


def shed(entries: Sequence[Entry], room: int, sensors: Mapping[str, str]) -> list[Entry]:
    """Every label, and the readings most worth a weight of `room`, in their order.

    The sensors share the room alike, so a flood costs only its sender. `sensors` names each
    topic's; all the topics that it does not know share as one.
    """
    claims: list[tuple[int, int, int]] = []
    claimed = Counter[str | None]()
    for place, topic, size in _by_worth(entries):
        sensor = sensors.get(topic)
        claims.append((claimed[sensor], -place, size))
        claimed[sensor] += size

    keep = [isinstance(entry, WaitingLabel) for entry in entries]
    for _, negated, size in sorted(claims):
        if room <= 0:
            break
        keep[-negated] = True
        room -= size
    _mark_orphans(entries, keep, sensors, heard=len(claimed.keys() - {None}))
    return [entry for entry, kept in zip(entries, keep, strict=True) if kept]


def _by_worth(entries: Sequence[Entry]) -> list[tuple[int, str, int]]:
    """Each reading's place, topic and weight, newest first.

    But each topic's latest, and its latest before each label, come before all the rest.
    """
    latest: list[tuple[int, str, int]] = []
    superseded: list[tuple[int, str, int]] = []
    newer: set[str] = set()
    for place in reversed(range(len(entries))):
        if isinstance(entry := entries[place], WaitingLabel):
            newer.clear()
        else:
            topic, payload, _, _ = entry
            (superseded if topic in newer else latest).append(
                (place, topic, weight(topic, payload))
            )
            newer.add(topic)
    return latest + superseded


def _mark_orphans(
    entries: Sequence[Entry], keep: list[bool], sensors: Mapping[str, str], heard: int
) -> None:
    """A label must not land on older readings, as it would if most sensors had lost their last."""
    stale: set[str] = set()
    for entry, kept in zip(entries, keep, strict=True):
        if isinstance(entry, WaitingLabel):
            entry.orphaned |= 2 * len(stale) > heard
        elif (sensor := sensors.get(entry[0])) is not None:
            (stale.discard if kept else stale.add)(sensor)
