"""The page's list of events, from history."""

from dataclasses import dataclass

from iobt_edge.daemon.history.service import TIME_DETAILS, SiteHistory
from iobt_edge.daemon.web.views.view import Json
from iobt_edge.history.database import HistoryEvent

INCIDENTS = ("sensor", "alarm", "outage", "start", "stop", "command", "forgetting")
ROUTINE = ("suspicion", "site", "members")
SENSOR_COMMANDS = ("quarantine", "pin", "release")  # the sensor's own event says as much

MAX_READ = 1000  # incidents, of which many may become one entry
MAX_INCIDENTS = 60  # entries
MAX_ROUTINE = 8  # events beside those, so that frequent ones cannot push out any that matter
MERGE_WINDOW = 2.0  # seconds within which the same event for several sensors is one entry


@dataclass(slots=True)
class TimelineEntry:
    time: float
    kind: str
    subjects: list[str]
    details: Json

    def takes(self, event: HistoryEvent) -> bool:
        """Whether the event is the same, for one more sensor."""
        same = all(self.details.get(key) == event.details.get(key) for key in ("state", "reason"))
        is_new = self.kind == event.kind == "sensor" and event.subject not in self.subjects
        return same and is_new and event.time - self.time <= MERGE_WINDOW


async def timeline(history: SiteHistory, start: float, end: float) -> Json:
    """The latest entries of a range, latest first. `more` says that older ones were left out."""
    events = await history.events(start, end, MAX_READ, INCIDENTS)
    incidents: list[TimelineEntry] = []
    for event in events:
        if incidents and incidents[-1].takes(event):
            incidents[-1].subjects.append(event.subject)
        elif event.kind != "command" or event.subject not in SENSOR_COMMANDS:
            incidents.append(_entry(event))
    routine = map(_entry, await history.events(start, end, MAX_ROUTINE, ROUTINE))
    entries = sorted([*incidents[-MAX_INCIDENTS:], *routine], key=lambda entry: entry.time)
    more = len(events) == MAX_READ or len(incidents) > MAX_INCIDENTS
    return {"entries": entries[::-1], "more": more}


def _entry(event: HistoryEvent) -> TimelineEntry:
    """Times are rounded, since their last digits differ from one read to the next."""
    details = {
        key: round(value, 1) if isinstance(value, float) and key in TIME_DETAILS else value
        for key, value in event.details.items()
    }
    return TimelineEntry(round(event.time, 3), event.kind, [event.subject], details)
