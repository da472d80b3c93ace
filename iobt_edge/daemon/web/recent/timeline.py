"""The page's list of recent events."""

from collections import deque
from dataclasses import dataclass, field

MAX_ENTRIES = 60
MERGE_WINDOW = 2.0  # seconds within which the same event for several sensors is one entry
MAX_NAMES = 3  # shown in such an entry; the rest are counted


@dataclass(slots=True)
class TimelineEntry:
    number: int
    time: float
    kind: str  # a sensor's state, or else "forgotten", "members" or "labels"
    detail: str
    names: list[str] = field(default_factory=list)  # of sensors, or of a task
    count: int = 1


class Timeline:
    def __init__(self) -> None:
        self.entries: deque[TimelineEntry] = deque(maxlen=MAX_ENTRIES)  # latest first

    def add(self, time: float, kind: str, name: str, detail: str = "") -> None:
        last = self.entries[0] if self.entries else TimelineEntry(0, time, "", "")
        if (last.kind, last.detail) != (kind, detail) or time - last.time > MERGE_WINDOW:
            self.entries.appendleft(TimelineEntry(last.number + 1, time, kind, detail, [name]))
        elif name not in last.names:
            last.count += 1
            last.names = [*last.names, name][:MAX_NAMES]
