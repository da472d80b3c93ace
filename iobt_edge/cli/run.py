"""Learn from a broker's sensors and labels, and publish live predictions."""

import argparse
import asyncio
import os
import signal
import sys
import threading
from contextlib import suppress

import structlog

from iobt_edge.cli.config import BROKER_FLAGS, add_settings, load_settings
from iobt_edge.daemon.link import Broker
from iobt_edge.formats.devices import decoder_for
from iobt_edge.settings import Settings

log = structlog.get_logger()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    site = ("node", "sensor_root", "state_dir", "http", "period", "window", "kind", "seed")
    add_settings(parser, *BROKER_FLAGS, *site)


def execute(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    Broker.of(settings)  # a mistake is reported before the slow imports
    for source in settings.sources:
        decoder_for(source)  # and so is a missing extra
    with asyncio.Runner() as runner, suppress(asyncio.CancelledError):
        loop = runner.get_loop()
        daemon = loop.create_task(_serve(settings))
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, daemon.cancel)
        loop.run_until_complete(daemon)
    log.info("stopped")
    if threading.active_count() > 1:
        # A compile, job or connect was abandoned. Unloading LLVM under it could crash.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


async def _serve(settings: Settings) -> None:
    log.info("starting", node=settings.node, period=settings.period)
    log.warning("what is taught is not kept across restarts")
    from iobt_edge.daemon.service import serve  # imports Numba

    await serve(settings)
