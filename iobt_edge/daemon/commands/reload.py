"""Reading the config again. Settings are named, never quoted: any value may be a secret."""

import re
from collections.abc import Callable, Collection
from typing import TypeVar

from pydantic import BaseModel

from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings

LIVE = ("ranges", "signed_labels", "max_rate")  # and each task's limits

Model = TypeVar("Model", bound=BaseModel)


def reread(load: Callable[[], Settings]) -> Settings:
    """Like `load`, but a refusal says only where the mistakes are."""
    try:
        return load()
    except Refusal as refusal:
        places = [name for name in Settings.model_fields if _blames(refusal, name)]
        places += re.findall(r"\(at (line \d+), column", str(refusal))
        problem = f"has a mistake ({', '.join(places)})" if places else "cannot be used"
        raise Refusal(
            "bad_config",
            f"the config {problem}, so nothing was changed; `iobt-edge check` on the gateway "
            "says what is wrong",
        ) from None


def with_live_changes(running: Settings, wanted: Settings, limits: Collection[str]) -> Settings:
    """The running settings, with those of the wanted ones that need no restart."""
    tasks = {
        name: _borrow(task, wanted.tasks.get(name, task), limits)
        for name, task in running.tasks.items()
    }
    return _borrow(running, wanted, LIVE).model_copy(update={"tasks": tasks})


def differences(one: Settings, other: Settings) -> list[str]:
    """The names of the settings that differ."""
    names = [name for name in _differing(one, other) if name != "tasks"]
    for task in one.tasks | other.tasks:
        if task in one.tasks and task in other.tasks:
            own = _differing(one.tasks[task], other.tasks[task])
            names += [f"tasks.{task}.{name}" for name in own]
        else:
            names.append(f"tasks.{task}")
    return names


def _blames(refusal: Refusal, setting: str) -> bool:
    """Each mistake reads `origin: setting: advice`, where the setting may be a path."""
    return re.search(rf"(^|: ){setting}\b", str(refusal)) is not None


def _borrow(own: Model, other: Model, names: Collection[str]) -> Model:
    return own.model_copy(update={name: getattr(other, name) for name in names})


def _differing(one: BaseModel, other: BaseModel) -> list[str]:
    return [name for name, value in one if value != getattr(other, name)]
