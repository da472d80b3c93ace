"""Learn from a broker's sensors and labels, and publish live predictions."""

import argparse
import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import structlog

from iobt_edge.cli.config import BROKER_FLAGS, add_settings, load_settings
from iobt_edge.daemon.process import keep_heap_small, long_lived
from iobt_edge.daemon.topics import Topics
from iobt_edge.formats.devices import decoder_for
from iobt_edge.mqtt.broker import Broker
from iobt_edge.settings import Settings
from iobt_edge.store.recovery import claim
from iobt_edge.store.schema import state_folder

log = structlog.get_logger()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    site = ("node", "sensor_root", "state_dir", "http", "period", "window", "kind", "seed")
    add_settings(parser, *BROKER_FLAGS, *site)


def execute(args: argparse.Namespace) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the event loop handles it as "reload"
    settings = load_settings(args)
    verify(settings)
    with claim(state_folder(settings)):
        with asyncio.Runner() as runner, suppress(asyncio.CancelledError):
            loop, hangup = runner.get_loop(), asyncio.Event()
            daemon = loop.create_task(_serve(settings, lambda: load_settings(args), hangup))
            for number in (signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(number, daemon.cancel)
            loop.add_signal_handler(signal.SIGHUP, hangup.set)
            loop.run_until_complete(daemon)
        log.info("stopped")
        if threading.active_count() > 1:
            # A thread is still compiling, training or connecting. A normal exit would unload
            # LLVM while the thread uses it, which could crash.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)


def verify(settings: Settings) -> None:
    """Raise a Refusal for an unusable file, topic or source, before the slow imports start."""
    Broker.of(settings)
    Topics(settings.node, settings.sensor_root)
    for source in settings.sources:
        decoder_for(source)


async def _serve(settings: Settings, load: Callable[[], Settings], hangup: asyncio.Event) -> None:
    folder = str(state_folder(settings))
    log.info("starting", node=settings.node, period=settings.period, state_dir=folder)
    # Block SciPy. No kernel uses it, but Numba would load it and a second BLAS if installed.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
    keep_heap_small()
    with long_lived():
        from iobt_edge.daemon.app import serve  # imports Numba

    await serve(settings, load, hangup)
