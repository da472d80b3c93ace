"""Writing a report's recommendation as a config file."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import orjson

from iobt_edge.protocol import sensor_name
from iobt_edge.settings import EngineSettings, TaskSettings

# The task settings that the report's scores depend on.
SCORED = {"method", "members", "features_per_member", "sensors_per_member", "tolerates"}


def config(settings: EngineSettings, task: str, classes: int, off: Collection[str]) -> str:
    """Only the engine's settings: a broker's address may hold a password."""
    engine_keys = set(EngineSettings.model_fields) - {"tasks"}
    given = settings.model_dump(mode="json", include=engine_keys, exclude_defaults=True)
    sensors = {sensor_name(name): table for name, table in given.pop("sensors", {}).items()}
    sensors |= {name: {"off": True} for name in off}
    scored = settings.tasks[task].model_dump(mode="json", include=SCORED)
    if (most := max(classes, settings.tasks[task].max_classes)) != TaskSettings().max_classes:
        scored["max_classes"] = most
    tables = {f"tasks.{_key(task)}": scored, "ranges": given.pop("ranges", {}), "sensors": sensors}
    lines = [*_pairs(given | {"kind": settings.kind_of(task), "period": settings.period})]
    for name, table in tables.items():
        lines += ["", f"[{name}]", *_pairs(table)] if table else []
    return "\n".join(lines)


def _pairs(table: Mapping[str, Any]) -> Iterator[str]:
    return (f"{_key(key)} = {_value(value)}" for key, value in table.items())


def _key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    return orjson.dumps(value).decode().replace("\x7f", r"\u007f")  # TOML forbids a raw DEL
