"""The presets that are data for the general mapping."""

from iobt_edge.formats.devices.decoder import COMMAND
from iobt_edge.formats.devices.field_filter import (
    BATTERY,
    CLOCK,
    COUNTER,
    HOUSEKEEPING,
    ID,
    LINK,
    TWIN,
    Rule,
)
from iobt_edge.formats.devices.mapping import Mapping, Online, Readings, Unwanted
from iobt_edge.formats.devices.messages import Ignored
from iobt_edge.sources import Liveness


def zigbee2mqtt(base: str) -> Mapping:
    """A device's name may have any number of levels, so the base topic has to be known."""
    base = base or "+"
    bridge = f"{base}/bridge"
    return Mapping(
        (
            Online(f"{bridge}/state", bridge, bridge=True),
            Unwanted(f"{bridge}/#", Ignored("the bridge's own housekeeping")),
            Unwanted(f"{base}/+/#/set/#", COMMAND),
            Unwanted(f"{base}/+/#/get/#", COMMAND),
            Unwanted(f"{base}/+/#/action", Ignored("a button's event, not a measurement")),
            Online(f"{base}/{{name...}}/availability"),
            Readings(f"{base}/{{name...}}", via=bridge, time="last_seen", unique="last_seen"),
        ),
        Liveness.ON_CHANGE,
        (
            Rule(BATTERY, "voltage", beside=("voltage", "battery")),  # on a plug, it is the mains
            Rule(TWIN, "illuminance", beside=("$", "_lux")),
            Rule(TWIN, "illuminance_raw"),
            Rule(COUNTER, "power_outage_count trigger_count"),
            Rule(CLOCK, "elapsed"),
            Rule(HOUSEKEEPING, "update.* update_available device.* action* *_calibration"),
        ),
    )


# Only the timed messages: a burst of switching in `stat` would pass for a faster pace.
TASMOTA = Mapping(
    tuple(
        route
        for device in ("#/tele/{name}", "#/{name}/tele")
        for route in (
            Readings(f"{device}/SENSOR", time="Time"),
            Readings(f"{device}/STATE", time="Time", proves_life=False),
            Online(f"{device}/LWT"),
        )
    ),
    Liveness.PERIODIC,
    (
        Rule(COUNTER, "total* today* yesterday* period importactive export* counter.*"),
        Rule(LINK, "wifi.*"),
        Rule(
            HOUSEKEEPING,
            "heap sleep sleepmode loadavg mqttcount vcc berry.* ethernet.* esp32.* *unit "
            "color hsbcolor scheme fade speed ledtable",
        ),
    ),
)

ESPHOME = Mapping(
    (
        Readings("{name...}/sensor/{channel}/state"),
        Readings("{name...}/binary_sensor/{channel}/state"),
        Readings("{name...}/switch/{channel}/state"),
        Online("{name...}/status"),
        Unwanted("#/command", COMMAND),
    ),
    Liveness.ON_CHANGE,  # one node mixes timed sensors with contacts, and its will says if it died
    (
        Rule(LINK, "*wifi*"),
        Rule(HOUSEKEEPING, "*heap* *loop_time *restart *ip_address *mac_address *ssid"),
    ),
)

SHELLY = Mapping(
    (
        Readings(
            "{name...}/events/rpc",
            root="params",
            time="params.ts",
            unique="params.ts",
            sleeps="params.sys.wakeup_period",
        ),
        Readings("{name...}/status/{channel}"),
        Online("{name...}/online"),
        Unwanted("#/rpc", COMMAND),
        Unwanted("#/command/#", COMMAND),
    ),
    Liveness.ON_CHANGE,
    (
        Rule(BATTERY, "devicepower:*"),
        Rule(LINK, "wifi.* eth.*"),
        Rule(TWIN, "tf"),
        Rule(COUNTER, "aenergy.* ret_aenergy.* counts.* emdata:* em1data:*"),
        Rule(CLOCK, "timer_* move_timeout"),
        Rule(HOUSEKEEPING, "sys.* cloud.* mqtt.* ble.* ws.* script:* *_ui.* source events errors"),
    ),
)

RTL_433 = Mapping(
    (
        Readings("#/{gateway}/devices/{name...}/{channel}", via="{gateway}", proves_life=False),
        Readings(
            "#/{gateway}/events",
            name="{type}/{model}/{subtype}/{channel}/{id}",  # as in its own `devices` topics
            via="{gateway}",
            time="time",
            unique="time",  # a transmitter says everything several times over
            proves_life=False,
        ),
        Online("#/{gateway}/availability", "{gateway}", bridge=True),
    ),
    Liveness.PERIODIC,
    (
        Rule(ID, "channel subtype protocol sid code"),
        Rule(LINK, "freq freq1 freq2 noise mod"),
        Rule(COUNTER, "rain_mm rain_in strike_count sequence_num"),
        Rule(CLOCK, "radio_clock"),
        Rule(HOUSEKEEPING, "mic flags status test button message_type startup newbattery data"),
    ),
)

OPENMQTTGATEWAY = Mapping(
    (
        # Every phone that passes is reported too, with nothing but an address and a signal.
        Readings("#/{gateway}/BTtoMQTT/{name}", via="{gateway}", proves_life=False),
        Online("#/{gateway}/LWT", "{gateway}", bridge=True),
    ),
    Liveness.PERIODIC,
    (
        Rule(LINK, "distance txpower"),
        Rule(BATTERY, "volt lowbatt"),
        Rule(TWIN, "tempf*"),
        Rule(ID, "mac_type adv_type name brand model type device mfid major minor"),
        Rule(HOUSEKEEPING, "servicedata* manufacturerdata cidc acts cont track prmac encr packet*"),
    ),
)

THINGS_STACK = Mapping(
    (
        Readings(
            "#/devices/{name}/up",
            root="uplink_message.decoded_payload",
            time="received_at",
            unique="received_at",
            no_root="not in this message: give the device an uplink payload formatter",
        ),
    ),
    Liveness.SLEEPING,
)

CHIRPSTACK = Mapping(
    (
        Readings(
            "#/device/{name}/event/up",
            root="object",
            time="time",
            unique="deduplicationId",
            no_root="not in this message: give the device's profile a codec",
        ),
        Unwanted("#/event/status", Ignored("link margin and battery")),
        Unwanted("#/command/+", COMMAND),
    ),
    Liveness.SLEEPING,
)

MAPPINGS = {
    "tasmota": TASMOTA,
    "esphome": ESPHOME,
    "shelly-gen2": SHELLY,
    "rtl_433": RTL_433,
    "openmqttgateway": OPENMQTTGATEWAY,
    "things-stack-v3": THINGS_STACK,
    "chirpstack-v4": CHIRPSTACK,
}
