"""Recordings of the gateway's site, and `ctl import` with no broker between it and a gateway."""

import random
from contextlib import asynccontextmanager

from iobt_edge.cli.ctl.import_files import open_file
from iobt_edge.cli.ctl.importing import send
from iobt_edge.formats.recording.options import DEFAULT_OPTIONS
from tests.support.gateway import LEVELS, NOISE


def write_recording(path, rows=300, doors=("shut", "open"), prefix="", start=1.7e9, step=1):
    """Each sensor's name starts with `prefix`."""
    rng = random.Random(1)
    lines = [",".join(["time", *(f"{prefix}{sensor}.level" for sensor in NOISE), "label"])]
    for row in range(rows):
        door = doors[row // 5 % len(doors)]
        levels = (f"{rng.gauss(LEVELS[door], noise):.4f}" for noise in NOISE.values())
        lines.append(",".join([f"{start + row * step:.3f}", *levels, door]))
    path.write_text("\n".join(lines) + "\n")
    return path


class DirectClient:
    """Stands in for `NodeClient`. `before` is called with each command's name and arguments."""

    def __init__(self, gateway, before):
        self._gateway, self._before = gateway, before

    @asynccontextmanager
    async def connected(self, *_):
        async def ask(command, arguments):
            self._before(command.name, arguments)
            return await self._gateway.commands.run(command, command.validate(arguments))

        yield ask


def run_import(
    gateway, path, *renames, task=None, before=lambda name, arguments: None, options=DEFAULT_OPTIONS
):
    return gateway.do(
        send(open_file(path, None, renames, options), task, DirectClient(gateway, before))
    )
