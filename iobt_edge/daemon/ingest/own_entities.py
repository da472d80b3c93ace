"""Recognises our own Home Assistant entities, whose states Statestream sends back to us.

A model that took its own prediction or label as an input would only confirm itself. Home Assistant
makes an entity's id from the node and the entity's name, with a number after it if that is taken.
Ids from before discovery asked for them may also start with an area, or a device's new name.
"""

import re
from collections.abc import Iterable

from iobt_edge.settings import Settings


def own_entity_topics(settings: Settings) -> re.Pattern[str]:
    """A pattern that matches, in full, the topics of their states and attributes."""
    node, tasks = f"(?:\\w*_)?{_slug(settings.node)}_?", _any_of(settings.tasks)
    any_device = r"\w*_" if settings.home_assistant else node
    entities = (
        rf"sensor/{node}(?:\w*_)?(?:prediction|confidence|site_state)",
        rf"sensor/{any_device}{tasks}_(?:prediction|confidence)",
        rf"binary_sensor/{node}(?:{tasks}_is\w*|{_any_of(settings.alarms)}_alarm|\w*problem)",
        rf"select/{node}\w*label",
    )
    return re.compile(rf"(?:.*/)?(?:{'|'.join(entities)})(?:_\d+)?/[^/]*")


def _any_of(names: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(_slug, names)) or '(?!)'})"


def _slug(name: str) -> str:
    """A pattern for a name in an id. Letters outside ASCII may be transliterated to anything."""
    start, *rest = re.split(r"[^\x00-\x7f]+", name.lower())
    if rest:
        return rf"{_words(start)}\w*{_words(rest[-1])}"
    return _words(start)


def _words(text: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", text))
