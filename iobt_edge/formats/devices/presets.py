"""The presets that need no decoder class: each is a `TopicMapping` for `MappingDecoder`."""

from iobt_edge.formats.devices.decoder import COMMAND
from iobt_edge.formats.devices.field_filter import (
    BATTERY,
    CLOCK,
    COUNTER,
    HOUSEKEEPING,
    ID,
    LINK,
    OTHER_UNIT,
    Rule,
)
from iobt_edge.formats.devices.mapping import DataRoute, IgnoreRoute, OnlineRoute, TopicMapping
from iobt_edge.formats.devices.messages import Ignored
from iobt_edge.sources import Liveness

# Seconds, for a source that is set to `periodic`. Four of them allow for hourly uplinks.
LORAWAN_INTERVAL = 1200


def zigbee2mqtt(base: str) -> TopicMapping:
    """A device's name may span any number of topic levels, so the base topic must be known."""
    base = base or "+"
    bridge = f"{base}/bridge"
    return TopicMapping(
        (
            OnlineRoute(f"{bridge}/state", bridge, bridge=True),
            IgnoreRoute(f"{bridge}/#", Ignored("the bridge's own housekeeping")),
            IgnoreRoute(f"{base}/+/#/set/#", COMMAND),
            IgnoreRoute(f"{base}/+/#/get/#", COMMAND),
            IgnoreRoute(f"{base}/+/#/action", Ignored("a copy of the action in the JSON state")),
            OnlineRoute(f"{base}/{{name...}}/availability"),
            DataRoute(
                f"{base}/{{name...}}",
                via=bridge,
                time="last_seen",
                unique="last_seen",
                not_a_map=Ignored("a single attribute; only the JSON state is read"),
            ),
        ),
        Liveness.ON_CHANGE,
        (
            Rule(BATTERY, "voltage", beside=("voltage", "battery")),  # on a plug, it is the mains
            Rule(OTHER_UNIT, "illuminance", beside=("$", "_lux")),
            Rule(OTHER_UNIT, "illuminance_raw"),
            Rule(COUNTER, "power_outage_count trigger_count"),
            Rule(CLOCK, "elapsed"),
            Rule(HOUSEKEEPING, "update.* update_available device.* action_* *_calibration"),
        ),
        caching_bridge=bridge,
    )


MAPPINGS: dict[str, TopicMapping] = {}  # by preset

# Only the periodic `tele` topics are read. A burst of switch events on `stat` would make the
# device's reporting interval look shorter than it is.
MAPPINGS["tasmota"] = TopicMapping(
    tuple(
        route
        for device in ("#/tele/{name}", "#/{name}/tele")
        for route in (
            DataRoute(f"{device}/SENSOR", time="Time", relayed="ZbReceived"),
            DataRoute(f"{device}/STATE", time="Time", allow_empty=False),
            OnlineRoute(f"{device}/LWT"),
        )
    ),
    rules=(
        Rule(COUNTER, "total* today* yesterday* period importactive export* counter.*"),
        Rule(LINK, "wifi.*"),
        Rule(ID, "device name ieeeaddr group"),
        Rule("a raw Zigbee command", "*<* *!* *?*"),
        Rule(
            HOUSEKEEPING,
            "heap sleep sleepmode loadavg mqttcount vcc berry.* ethernet.* esp32.* *unit "
            "color hsbcolor scheme fade speed ledtable",
        ),
    ),
    interval=300,  # the default TelePeriod
)

MAPPINGS["esphome"] = TopicMapping(
    (
        DataRoute("{name...}/sensor/{channel}/state"),
        DataRoute("{name...}/binary_sensor/{channel}/state"),
        DataRoute("{name...}/switch/{channel}/state"),
        OnlineRoute("{name...}/status"),
        IgnoreRoute("#/command", COMMAND),
    ),
    Liveness.ON_CHANGE,  # a node can mix periodic sensors with contacts, and it has a last will
    (
        Rule(LINK, "*wifi*"),
        Rule(HOUSEKEEPING, "*heap* *loop_time *restart *ip_address *mac_address *ssid"),
    ),
    interval=60,  # the usual update_interval
)

MAPPINGS["shelly-gen2"] = TopicMapping(
    (
        DataRoute(
            "{name...}/events/rpc",
            root="params",
            time="params.ts",
            unique="params.ts",
            sleeps="params.sys.wakeup_period",
        ),
        DataRoute("{name...}/status/{channel}"),
        OnlineRoute("{name...}/online"),
        IgnoreRoute("#/rpc", COMMAND),
        IgnoreRoute("#/command/#", COMMAND),
    ),
    Liveness.ON_CHANGE,
    (
        Rule(BATTERY, "devicepower:*"),
        Rule(LINK, "wifi.* eth.*"),
        Rule(OTHER_UNIT, "tf"),
        Rule(COUNTER, "aenergy.* ret_aenergy.* counts.* emdata:* em1data:*"),
        Rule(CLOCK, "timer_* move_timeout"),
        Rule(HOUSEKEEPING, "sys.* cloud.* mqtt.* ble.* ws.* script:* *_ui.* source events errors"),
    ),
)

MAPPINGS["rtl_433"] = TopicMapping(
    (
        DataRoute("#/{gateway}/devices/{name...}/{channel}", via="{gateway}", allow_empty=False),
        DataRoute(
            "#/{gateway}/events",
            name="{type}/{model}/{subtype}/{channel}/{id}",  # as in its `devices` topics
            via="{gateway}",
            time="time",
            unique="time",  # a transmitter sends each reading several times
            allow_empty=False,
        ),
        OnlineRoute("#/{gateway}/availability", "{gateway}", bridge=True),
    ),
    rules=(
        Rule(ID, "channel subtype protocol sid code"),
        Rule(LINK, "freq freq1 freq2 noise mod"),
        Rule(COUNTER, "rain_mm rain_in strike_count sequence_num"),
        Rule(CLOCK, "radio_clock"),
        Rule(HOUSEKEEPING, "mic flags status test button message_type startup newbattery data"),
    ),
    interval=60,  # weather sensors send about once a minute, or more often
)

MAPPINGS["openmqttgateway"] = TopicMapping(
    (
        # Passing phones are reported too, with only an address and a signal strength.
        DataRoute("#/{gateway}/BTtoMQTT/{name}", via="{gateway}", allow_empty=False),
        OnlineRoute("#/{gateway}/LWT", "{gateway}", bridge=True),
    ),
    rules=(
        Rule(LINK, "distance txpower"),
        Rule(BATTERY, "volt lowbatt"),
        Rule(OTHER_UNIT, "tempf*"),
        Rule(ID, "mac_type adv_type name brand model type device mfid major minor"),
        Rule(HOUSEKEEPING, "servicedata* manufacturerdata cidc acts cont track prmac encr packet*"),
    ),
    interval=56,  # the default time between scans
)

MAPPINGS["things-stack-v3"] = TopicMapping(
    (
        DataRoute(
            "#/devices/{name}/up",
            root="uplink_message.decoded_payload",
            time="received_at",
            unique="received_at",
            no_root="not in this message: give the device an uplink payload formatter",
        ),
    ),
    Liveness.SLEEPING,
    interval=LORAWAN_INTERVAL,
)

MAPPINGS["chirpstack-v4"] = TopicMapping(
    (
        DataRoute(
            "#/device/{name}/event/up",
            root="object",
            time="time",
            unique="deduplicationId",
            no_root="not in this message: give the device's profile a codec",
        ),
        IgnoreRoute("#/event/status", Ignored("link margin and battery")),
        IgnoreRoute("#/command/+", COMMAND),
    ),
    Liveness.SLEEPING,
    interval=LORAWAN_INTERVAL,
)
