"""What has happened lately, in a few words each."""

from collections import deque
from dataclasses import dataclass, field

LENGTH = 60
TOGETHER = 2.0  # seconds within which the same thing, happening to many, is one entry
NAMED = 3  # of those many


@dataclass(slots=True)
class Happening:
    number: int
    time: float
    kind: str  # a sensor's state, or else "forgotten", "members" or "labels"
    detail: str
    names: list[str] = field(default_factory=list)  # of sensors, or of a task
    count: int = 1


class Timeline:
    def __init__(self) -> None:
        self.entries: deque[Happening] = deque(maxlen=LENGTH)  # latest first

    def add(self, time: float, kind: str, name: str, detail: str = "") -> None:
        last = self.entries[0] if self.entries else Happening(0, time, "", "")
        if (last.kind, last.detail) != (kind, detail) or time - last.time > TOGETHER:
            self.entries.appendleft(Happening(last.number + 1, time, kind, detail, [name]))
        elif name not in last.names:
            last.count += 1
            last.names = [*last.names, name][:NAMED]
