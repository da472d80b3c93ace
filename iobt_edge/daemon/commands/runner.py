"""The registry of command handlers, and the runner that MQTT requests and the page share.

Each command in control/schema.py has one handler, which returns plain JSON types or raises a
Refusal. `"saved": false` in a result means that the change is in force, but is not yet on disk.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import structlog

from iobt_edge.control.nonces import Nonces
from iobt_edge.control.schema import Arguments, ClassArgs, Command, RenameArgs
from iobt_edge.daemon.alarms.events import AlarmChange
from iobt_edge.daemon.bus import CommandCompleted, EventBus
from iobt_edge.daemon.commands.uploads import Uploads
from iobt_edge.daemon.history.labelling import Coverage
from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.engine import Engine
from iobt_edge.events import SiteChange
from iobt_edge.protocol import Label, known_spelling
from iobt_edge.settings import Settings

Json = dict[str, Any]
Handler = Callable[["CommandRunner", Any], Awaitable[Any]]
HANDLERS: dict[str, Handler] = {}

log = structlog.get_logger()


def handles(command: str) -> Callable[[Handler], Handler]:
    return lambda handler: HANDLERS.setdefault(command, handler)


@dataclass
class CommandRunner:
    """Runs commands one at a time, and holds the parts of the node that handlers act on."""

    settings: Settings
    load_settings: Callable[[], Settings]
    engine: Engine
    bus: EventBus
    writer: StateWriter
    history: SiteHistory
    health: Callable[[], Json]
    site: Callable[[], SiteChange]  # the latest
    # Takes a task, a label, and how it came. A label with a range says what it covered.
    teach: Callable[[str, Label, str], Awaitable[Coverage | None]]
    alarms: Callable[[], list[AlarmChange]] = list  # the latest of each
    nonces: Nonces = field(default_factory=Nonces)
    uploads: Uploads = field(default_factory=Uploads)
    via: str = "command"  # how the command that is running came
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, command: Command, arguments: Arguments, via: str = "command") -> Any:
        async with self.turn:
            self.via, arguments = via, self._with_known_spellings(arguments)
            result = await HANDLERS[command.name](self, arguments)
        if command.changes and arguments.take_effect:
            self.bus.publish(CommandCompleted(command.name, arguments, result))
            if command.name != "label":  # labels would flood the log
                given = arguments.model_dump(exclude_unset=True)
                log.info("command run", command=command.name, arguments=given)
        return result

    def _with_known_spellings(self, args: Arguments) -> Arguments:
        """Like a label, an argument stands for the class that differs from it only in case."""
        if isinstance(args, ClassArgs):
            name = known_spelling(args.name, self.engine.task(args.task).classes)
            return args.model_copy(update={"name": name})
        if isinstance(args, RenameArgs):
            old = known_spelling(args.old, classes := self.engine.task(args.task).classes)
            new = known_spelling(args.new, [name for name in classes if name != old])
            return args.model_copy(update={"old": old, "new": new if args.new != old else old})
        return args
