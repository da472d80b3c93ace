"""Home Assistant's MQTT Statestream: `<base>/<domain>/<object id>/state`, with the state as text.

Statestream publishes only changes, and only once Home Assistant has started. So after a restart
nothing says that an entity is back, and its last state is repeated when Home Assistant is online.
"""

from iobt_edge.formats.devices.decoder import CLEARED, UNKNOWN_TOPIC, Decoder, LruDict
from iobt_edge.formats.devices.field_filter import (
    CLOCK,
    COUNTER,
    DEFAULT_RULES,
    HOUSEKEEPING,
    LINK,
    Rule,
    is_unavailable,
)
from iobt_edge.formats.devices.mapping import is_online, no_readings
from iobt_edge.formats.devices.messages import Decoded, Ignored, Presence, Report, Unavailable
from iobt_edge.formats.payloads import as_text
from iobt_edge.protocol import DEFAULT_CHANNEL, check_name
from iobt_edge.sources import HOME_ASSISTANT_STATUS, Liveness, Source

BRIDGE = HOME_ASSISTANT_STATUS  # no entity can have this name
MAX_STATE_LENGTH = 255  # characters, which is Home Assistant's own limit

_DROPDOWNS = ("input_select", "select")
# Their states are times of last use, or describe Home Assistant itself.
NOT_SENSORS = frozenset(
    {"automation", "button", "conversation", "event", "image", "input_button", "notify", "scene"}
    | {"stt", "tag", "tts", "update"}
)
_FIRST_DOMAINS = ("sensor", "binary_sensor")


class EntityNames:
    """Names a sensor after its entity's object id, so `sensor.loft` is `loft`.

    Of entities that share an object id, that name goes to the `sensor`, or else the
    `binary_sensor`, or else the first domain in the alphabet. The others are `<domain>_<id>`.
    The result does not depend on order, once every entity has been seen.
    """

    def __init__(self) -> None:
        self._owners = LruDict[str, str]()  # by object id, the domain that has the short name

    def name(self, domain: str, object_id: str) -> str:
        owner = min(self._owners.get(object_id, domain), domain, key=_precedence)
        self._owners[object_id] = owner
        return object_id if owner == domain else f"{domain}_{object_id}"


class HomeAssistantDecoder(Decoder):
    liveness = Liveness.ON_CHANGE
    max_silence = 7 * 86_400.0  # a window may stay shut for days, and a dead device is announced
    keeps_empty = True
    rules = (
        Rule(LINK, "*_linkquality *_link_quality *_lqi *_snr *_signal_strength *_wifi_signal*"),
        Rule(COUNTER, "*_energy_today *_energy_yesterday *_summation_* *_power_outage_count"),
        Rule(CLOCK, "*_last_seen date_time* time_date time_utc"),
        Rule(HOUSEKEEPING, "*_ssid *_ip_address *_mac_address *_firmware"),
        *DEFAULT_RULES,
    )

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._prefix = f"{source.base_topic}/" if source.base_topic else ""
        self._names = EntityNames()
        self._states = LruDict[tuple[str, str], str]()  # by domain and object id
        self._offline = False

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        if topic == HOME_ASSISTANT_STATUS:
            return self._status(is_online(as_text(payload)), retain) if payload else [CLEARED]
        match topic.startswith(self._prefix) and topic.removeprefix(self._prefix).split("/"):
            case [domain, _, "state"] if domain in NOT_SENSORS:
                return [Ignored(f"entities of the domain {domain} are not sensors")]
            case [domain, object_id, "state"]:
                check_name("the entity", f"{domain}.{object_id}")
                state = self._states[domain, object_id] = as_text(payload)[:MAX_STATE_LENGTH]
                if self._offline and not retain:  # its birth is late, or we have missed it
                    return [*self._status(True, retain), self._read(domain, object_id, state)]
                return [self._read(domain, object_id, state)]
            case [_, _, _]:
                return [Ignored("an entity's attribute; only its state is read")]
        return [UNKNOWN_TOPIC]

    def _read(self, domain: str, object_id: str, state: str) -> Decoded:
        report = self._report(self._names.name(domain, object_id), via=BRIDGE)
        if is_unavailable(state):
            return Unavailable(report.sensor)
        report.always_text = domain in _DROPDOWNS
        self._fields.apply(report, {DEFAULT_CHANNEL: state})
        return no_readings(report) if report.is_empty() else report

    def _status(self, online: bool, retain: bool) -> list[Decoded]:
        is_back = online and self._offline and not retain
        self._offline = not online
        states = [self._read(*entity, state) for entity, state in self._states.items() if is_back]
        reports = [report for report in states if isinstance(report, Report)]
        for report in reports:
            report.repeated = True
        return [Presence(BRIDGE, online), *reports]


def _precedence(domain: str) -> tuple[int, str]:
    return (*_FIRST_DOMAINS, domain).index(domain), domain
