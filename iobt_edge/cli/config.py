"""Settings from flags, which override `IOBT_EDGE_*` variables, which override a TOML file."""

import argparse
import os
import re
import sys
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from iobt_edge.alarm_settings import AlarmSettings
from iobt_edge.mqtt.broker import Broker
from iobt_edge.protocol import Kind, Refusal
from iobt_edge.settings import BadConfig, SensorSettings, Settings, TaskSettings

PREFIX = "IOBT_EDGE_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"
NESTING = "__"  # IOBT_EDGE_TASKS__DOOR__MEMBERS is `members` under [tasks.door]

# Kubernetes sets these in every pod, for a service called iobt-edge or iobt-edge-anything.
_KUBERNETES = re.compile(rf"{PREFIX}(\w+_)?(SERVICE_HOST|SERVICE_PORT\w*|PORT|PORT_\d+_\w+)")

BROKER_FLAGS = ("broker", "mqtt_version", "password_file", "tls_ca", "tls_cert", "tls_key")

_FLAGS = {
    "broker": ("URL", "the MQTT broker; mqtts:// for TLS"),
    "mqtt_version": ("VERSION", "3.1.1 or 5"),
    "password_file": ("FILE", "the broker's user and password, a line each"),
    "tls_ca": ("FILE", "who signed the broker's certificate (default: the system's)"),
    "tls_cert": ("FILE", "a client certificate"),
    "tls_key": ("FILE", "the client certificate's private key"),
    "node": ("NAME", "this gateway's name in iobt/<node>/ topics (default: the host name)"),
    "sensor_root": ("TOPIC", "the topic that sensors publish under"),
    "state_dir": ("DIR", "the folder for learned state (default: ~/.local/state/iobt-edge/NODE)"),
    "http": ("HOST:PORT", "where to serve the page, /metrics and /healthz, or off"),
    "period": ("SECONDS", "the time between frames"),
    "window": ("SECONDS", "treat readings as samples, and compute features over this long"),
    "kind": ("KIND", " or ".join(Kind)),
    "seed": ("N", "the seed of every random choice"),
}

# Replacements for those of Pydantic's messages that speak of Python types rather than of TOML.
_ADVICE_BY_ERROR_TYPE = {
    "string_type": "should be text, in quotes",
    "path_type": "should be a path, in quotes",
    "float_parsing": "should be a number such as 0.5, with no unit",
    "int_parsing": "should be a whole number",
    "dict_type": "should be a table, such as [tasks.default]",
    "frozen_set_type": 'should be a list, such as ["statistical", "frequency"]',
    "tuple_type": "should be a list, in square brackets",
    "too_short": "should not be empty",
}

# For each kind of TOML table, by its parent key: its settings, and where in the file they go.
_TABLES = {
    "": (Settings.model_fields, "at the top of the file, above any [table]"),
    "tasks": (TaskSettings.model_fields, "under a task's table, such as [tasks.default]"),
    "sensors": (SensorSettings.model_fields, "under a sensor's table, such as [sensors.pump]"),
    "alarms": (AlarmSettings.model_fields, "under an alarm's table, such as [alarms.pump]"),
}

MISSPELLING = 0.75  # difflib's similarity from which a key is taken to mean a setting

Key = tuple[str, ...]


class _GivenValue(NamedTuple):
    key: Key
    value: object
    origin: str


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add `--config`, and a flag for each of these top-level settings."""
    group = parser.add_argument_group(
        "settings", f"Flags override {PREFIX}* variables, which override the config file."
    )
    group.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    for name in names:
        metavar, purpose = _FLAGS[name]
        field = Settings.model_fields[name]
        if field.default is not None and field.default_factory is None:
            purpose += f" (default: {field.default})"
        group.add_argument(_flag(name), metavar=metavar, help=purpose)


def load_settings(args: argparse.Namespace) -> Settings:
    """Merge the file, variables and flags. Raises a Refusal that lists every mistake."""
    return _validate(_given_values(args))


def load_needed_settings(args: argparse.Namespace, needed: Collection[str]) -> Settings:
    """Settings for a command that uses only some top-level ones. Other mistakes are warnings.

    A key that may be a needed one, misspelt or misplaced, still raises a Refusal unless that
    setting is given too. Its default could send a command to the wrong broker or node.
    """
    try:
        return load_settings(args)
    except BadConfig as mistakes:
        entries = _given_values(args, salvage=needed)
        missing = set(needed) - {entry.key[0] for entry in entries}
        kept = [e for e in entries if e.key[0] in needed or _meaning(e.key[-1]) in missing]
        settings = _validate(kept)
        print(f"iobt-edge: warning: {mistakes}", file=sys.stderr)
        return settings


def hide_passwords(text: str) -> str:
    """`text` without the password of any `user:password@host` in it."""
    return re.sub(r":(?!//)[^\s@].*@", ":***@", text)


def _given_values(args: argparse.Namespace, salvage: Collection[str] = ()) -> list[_GivenValue]:
    path = args.config or os.environ.get(CONFIG_VARIABLE)
    entries = list(_flatten(_read_toml(Path(path), salvage), (), str(path))) if path else []
    entries += _variables(known=[part for entry in entries for part in entry.key])
    entries += [
        _GivenValue((name,), value, _flag(name))
        for name in _FLAGS
        if (value := getattr(args, name, None)) is not None
    ]
    return entries


def _validate(entries: list[_GivenValue]) -> Settings:
    try:
        settings = Settings.model_validate(_merge(entries))
        Broker.parse(settings.broker)
    except ValidationError as invalid:
        mistakes = [_explain(error, entries) for error in invalid.errors()]
        wrong = {error["loc"][0] for error in invalid.errors() if error["loc"]}
        places = [name for name in Settings.model_fields if name in wrong]
        raise BadConfig("\n  ".join(mistakes), places) from None
    except Refusal as bad_broker:
        raise BadConfig(f"{_origins(('broker',), entries)}: {bad_broker}", ["broker"]) from None
    return settings


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _read_toml(path: Path, salvage: Collection[str]) -> dict[str, Any]:
    """Of a file that is not valid TOML, only the lines for the settings to `salvage` are read."""
    places = []
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        problem = f"cannot read the config file: {error.strerror}"
    except UnicodeDecodeError:
        problem = "the config file is not UTF-8; save it as UTF-8"
    except RecursionError:
        problem = "the config file is nested too deeply"
    except tomllib.TOMLDecodeError as error:
        if salvage:
            with suppress(tomllib.TOMLDecodeError):
                return tomllib.loads(_lines_for(salvage, text))
        places = re.findall(r"at (line \d+)", str(error))  # there is no `lineno` before Python 3.14
        problem = (
            f"{_key_at(places, text)}not valid TOML: {error}. Set each key once, as in "
            "period = 0.5 or node = 'gateway-1', with text in straight quotes"
        )
    raise BadConfig(f"{path}: {problem}", places)


def _lines_for(names: Collection[str], text: str) -> str:
    """The lines above the first table that seem to set one of these settings."""
    top = re.split(r"(?m)^\s*\[", text, maxsplit=1)[0]
    lines = re.finditer(r"""(?m)^[ \t"']*([\w-]+).*""", top)
    return "\n".join(line[0] for line in lines if _meaning(line[1]) in names)


def _meaning(key: str) -> str | None:
    """The setting that a key names, or nearly names."""
    names = [name for fields, _ in _TABLES.values() for name in fields]
    return next(iter(get_close_matches(key.lower(), names, n=1, cutoff=MISSPELLING)), None)


def _key_at(places: list[str], text: str) -> str:
    """The key on the line named, or on the last. Its value may be a password, so is not shown."""
    line = text.split("\n")[int(places[0].split()[1]) - 1 if places else -1]
    key = re.match(r"\s*([\w.-]+)\s*=", line)
    return f"{key[1]}: " if key else ""


def _flatten(table: Mapping[str, object], prefix: Key, origin: str) -> Iterator[_GivenValue]:
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, (*prefix, name), origin)
        else:
            yield _GivenValue((*prefix, name), value, origin)


def _variables(known: Iterable[str]) -> Iterator[_GivenValue]:
    """Read the environment. Names there are upper case, so `known` supplies a task's spelling."""
    spelling = {name.lower(): name for name in known}
    for variable, value in sorted(os.environ.items()):
        from_kubernetes = NESTING not in variable and _KUBERNETES.fullmatch(variable)
        is_setting = variable.startswith(PREFIX) and variable != CONFIG_VARIABLE
        if is_setting and value and not from_kubernetes:
            parts = variable.removeprefix(PREFIX).lower().split(NESTING)
            yield _GivenValue(tuple(spelling.get(part, part) for part in parts), value, variable)


def _merge(entries: Iterable[_GivenValue]) -> dict[str, Any]:
    """Nest the entries into tables. A later entry overrides an earlier one."""
    root: dict[str, Any] = {}
    for (*parents, name), value, _ in entries:
        table = root
        for parent in parents:
            if not (isinstance(table.get(parent), dict) and table[parent]):
                table[parent] = {}
            table = table[parent]
        table[name] = value
    return root


def _explain(error: ErrorDetails, entries: list[_GivenValue]) -> str:
    parts = [part for part in error["loc"] if part != "[key]"]
    key = tuple(map(str, parts))
    shown = "".join(f" #{part + 1}" if isinstance(part, int) else f".{part}" for part in parts)
    return f"{_origins(key, entries)}: {hide_passwords(shown[1:])}: {_advice(error, key)}"


def _origins(key: Key, entries: list[_GivenValue]) -> str:
    """The file, variable or flag that set `key`. A table's values may come from several."""
    origins = {entry.key: entry.origin for entry in entries if entry.key[: len(key)] == key}
    if key and not origins:  # a list item has the origin of its list
        return _origins(key[:-1], entries)
    return ", ".join(dict.fromkeys(origins.values()))


def _advice(error: ErrorDetails, key: Key) -> str:
    match error["type"]:
        case "extra_forbidden":
            return f"no such setting; {_nearest_setting(key)}"
        case "value_error":
            return str(error["ctx"]["error"])
        case "missing" if key[-1] == "raise_after":
            return "is needed: the seconds for which the condition must last, such as 300, or 0"
        case "dict_type" if key == ("alarms",):
            advice = "should be a table for each alarm, such as [alarms.pump]"
        case "model_type":
            example = "default" if key[0] == "tasks" else "pump"
            advice = f"should be a table; its settings go under [{key[0]}.{example}]"
        case "string_pattern_mismatch" if error["loc"][-1] == "context":
            advice = "should be one topic of at most 200 characters, with no + or #"
        case "string_pattern_mismatch":
            advice = "should be 1 to 64 letters, digits, '_', '-' or '.'"
        case kind:
            advice = _ADVICE_BY_ERROR_TYPE.get(kind, error["msg"].removeprefix("Input "))
    value = error["input"]
    if key[0] == "broker" or isinstance(value, dict | list):  # either may hold a password
        return advice
    return f"{advice} (got {hide_passwords(repr(value)):.60})"


def _nearest_setting(key: Key) -> str:
    here, _ = _TABLES[key[0] if len(key) > 1 else ""]
    places = {name: place for names, place in reversed(_TABLES.values()) for name in names}
    misspelt = get_close_matches(key[-1].lower(), here, n=1, cutoff=MISSPELLING)
    match misspelt or get_close_matches(key[-1].lower(), places, n=1):
        case [nearest] if nearest in here:
            return f"did you mean {nearest}?"
        case [nearest]:
            return f"{nearest} belongs {places[nearest]}"
        case _:
            return f"remove it, or use one of {', '.join(sorted(here))}"
