"""The page's list of recent events."""

from dataclasses import dataclass, field

MAX_ENTRIES = 60
MAX_ROUTINE = 8  # of those, so that routine events cannot push out the ones that matter
MERGE_WINDOW = 2.0  # seconds within which the same event for several sensors is one entry
MAX_NAMES = 3  # shown in such an entry; the rest are counted


@dataclass(slots=True)
class TimelineEntry:
    number: int
    time: float
    kind: str  # a sensor's state or the site's, or else "forgotten", "members" or "labels"
    detail: str
    names: list[str] = field(default_factory=list)  # of sensors, or of a task
    count: int = 1
    routine: bool = False


class Timeline:
    def __init__(self) -> None:
        self.entries: list[TimelineEntry] = []  # latest first

    def add(
        self, time: float, kind: str, name: str, detail: str = "", routine: bool = False
    ) -> None:
        last = self.entries[0] if self.entries else TimelineEntry(0, time, "", "")
        same = (last.kind, last.detail, last.routine) == (kind, detail, routine)
        if not same or time - last.time > MERGE_WINDOW:
            entry = TimelineEntry(last.number + 1, time, kind, detail, [name], routine=routine)
            self.entries.insert(0, entry)
            for old in [each for each in self.entries if each.routine][MAX_ROUTINE:]:
                self.entries.remove(old)
            del self.entries[MAX_ENTRIES:]
        elif name not in last.names:
            last.count += 1
            last.names = [*last.names, name][:MAX_NAMES]
