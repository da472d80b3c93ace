"""The event bus, through which the daemon's components notify each other.

It carries the engine's events (events.py), its journal entries (journal.py) and the types below.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from types import UnionType
from typing import Any, NamedTuple, get_args

from iobt_edge.control.schema import Arguments
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.events import SensorChange
from iobt_edge.journal import Entry
from iobt_edge.settings import Settings

Subscriber = Callable[[Any], None]


class ControlMessage(NamedTuple):
    """An MQTT message for the daemon itself, which is neither a reading nor a label."""

    topic: str
    payload: bytes
    retained: bool = False
    waited: bool = False  # the broker may have held it during an outage


class Connected(NamedTuple):
    """The session is online, for the first time or after an outage."""


class BrokerState(NamedTuple):
    """The connection has failed, perhaps once again, or is working again."""

    outage: str | None  # its cause, as in `health`; None if there is none
    reason: str | None = None


class SensorPublished(NamedTuple):
    """A sensor's state has gone to its retained topic."""

    change: SensorChange


class SensorWithdrawn(NamedTuple):
    """A sensor's retained topic has been cleared."""

    sensor: str


class CommandCompleted(NamedTuple):
    """A command that changes something has succeeded."""

    name: str
    arguments: Arguments
    result: Any


class SettingsReloaded(NamedTuple):
    settings: Settings


class EventBus:
    """Calls the subscribers to each event's type at once, in the order in which they subscribed."""

    def __init__(self, take_entries: Callable[[], Iterable[Entry]], errors: ErrorCounter) -> None:
        self._take_entries, self._errors = take_entries, errors
        self._subscribers = defaultdict[object, list[tuple[Subscriber, bool]]](list)

    def subscribe(
        self, kinds: type | UnionType, subscriber: Subscriber, essential: bool = False
    ) -> None:
        for kind in get_args(kinds) or [kinds]:
            self._subscribers[kind].append((subscriber, essential))

    def publish(self, *events: object) -> None:
        """Deliver the engine's new journal entries, and then these events.

        A subscriber's exception is only counted, so a bug in the page cannot lose a label.
        That of an essential subscriber is raised, after all the others have been called.
        """
        failure = None
        for event in *self._take_entries(), *events:
            for subscriber, essential in self._subscribers[type(event)]:
                try:
                    subscriber(event)
                except Exception as error:
                    if essential:
                        failure = error
                    else:
                        self._errors.add("event", exc_info=error)
        if failure:
            raise failure
