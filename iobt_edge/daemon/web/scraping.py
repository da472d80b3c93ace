"""Answers Prometheus. Many sites have none, so its client is loaded only at the first scrape."""

import sys
from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from aiohttp import web

from iobt_edge.daemon.alarms.events import AlarmChange
from iobt_edge.engine import Engine
from iobt_edge.threads import in_thread

CLIENT = "prometheus_client.core"


async def scrape(
    health: Callable[[], Mapping[str, Any]],
    engine: Engine,
    tasks: Collection[str],
    alarms: Callable[[], list[AlarmChange]],
    _: web.Request,
) -> web.Response:
    if CLIENT not in sys.modules:
        await in_thread(partial(import_module, CLIENT))  # which would delay a frame
    from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

    from iobt_edge.daemon.web.metrics import HealthCollector
    from iobt_edge.daemon.web.site_metrics import SiteCollector

    collectors = HealthCollector(health), SiteCollector(engine, tasks, alarms)
    body = b"".join(map(generate_latest, collectors))
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})
