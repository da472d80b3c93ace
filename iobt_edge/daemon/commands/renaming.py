"""`rename-sensor`: what a sensor taught, and what trust knows of it, move to another name."""

import time
from urllib.parse import unquote

from iobt_edge.control.schema import RenameSensorArgs
from iobt_edge.daemon.commands.runner import CommandRunner, Json, handles
from iobt_edge.features.temporal.names import CLOCK
from iobt_edge.protocol import Refusal, check_name, sensor_name, split_feature
from iobt_edge.settings import EngineSettings
from iobt_edge.store.renaming import rename_sensor


@handles("rename-sensor")
async def rename(node: CommandRunner, args: RenameSensorArgs) -> Json:
    await node.writer.flush()  # so that the store has the old name's open fault, if any
    if not (old := await _known_as(node, args.old)):
        raise Refusal("unknown_sensor", f"there is no sensor {args.old[:40]!r}")
    new = await _known_as(node, args.new) or sensor_name(unquote(args.new))
    _check_names(node.settings, unquote(old), unquote(new))
    editor = node.engine.editor
    editor.check_room(editor.renamed_features(old, new))
    undo = await node.writer.undo_snapshot()

    def edit_engine() -> None:
        node.bus.publish(*editor.rename_sensor(old, new, not args.replaced, time.monotonic()))

    tasks = list(node.settings.tasks)
    frames = await node.writer.amend(lambda s: rename_sensor(s, old, new), tasks, edit_engine)
    return {"old": old, "new": new, "frames": frames, "undo": undo}


async def _known_as(node: CommandRunner, given: str) -> str | None:
    """A sensor's name in outputs, if the engine or the journal has it."""
    names = [sensor_name(unquote(given)), sensor_name(given)]
    stored = await node.writer.read(
        lambda store, _: [name for name in names if store.journal.features.of_sensor(name)]
    )
    return next((name for name in names if name in stored or node.engine.editor.knows(name)), None)


def _check_names(settings: EngineSettings, old: str, new: str) -> None:
    """They are named as they are sent."""
    check_name("the sensor", new)
    if CLOCK in (old, new):
        raise Refusal("bad_name", f"the name {CLOCK} is kept for the built-in clock")
    if new == old:
        raise Refusal("bad_name", "the new name is the same as the old")
    if new in settings.switched_off():
        raise Refusal("bad_name", f"the config switches the sensor {new!r} off")
    for name, task in settings.tasks.items():
        if task.label_from and split_feature(task.label_from)[0] == old:
            raise Refusal(
                "bad_config",
                f"{name} takes its labels from {task.label_from}. Give its label_from the new "
                "name and restart; renaming the sensor then gives the task its examples back",
            )
