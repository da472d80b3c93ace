"""The figures that go to the `health` topic, the `status` command and /metrics."""

import asyncio
import resource
import time
from dataclasses import dataclass, field
from typing import Any, NoReturn

import structlog

from iobt_edge.daemon.commands.server import RequestServer
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.ingest.devices import DeviceTracker
from iobt_edge.daemon.ingest.handler import MessageHandler
from iobt_edge.daemon.ingest.queue import IngestQueue
from iobt_edge.daemon.ingest.router import Router
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.daemon.process import release_memory
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.ram import FeatureLimiter
from iobt_edge.daemon.scheduler import FrameScheduler
from iobt_edge.daemon.session import Session
from iobt_edge.system_ram import resident_bytes
from iobt_edge.threads import in_thread

INTERVAL = 5.0  # seconds between messages on `health`
SILENT_FRAMES = 60  # periods online after which a filter that has delivered nothing is logged
MAX_SILENT_SECONDS = 600.0  # the same limit when periods are long

log = structlog.get_logger()


@dataclass
class HealthMonitor:
    session: Session
    router: Router
    queue: IngestQueue
    handler: MessageHandler
    devices: DeviceTracker
    frames: FrameScheduler
    outbox: Outbox
    writer: StateWriter
    history: SiteHistory
    requests: RequestServer
    limiter: FeatureLimiter
    errors: ErrorCounter
    _started: float = field(default_factory=time.monotonic)
    _rates: dict[str, float] = field(default_factory=lambda: {"readings": 0.0, "labels": 0.0})

    def figures(self) -> dict[str, Any]:
        handler, queue, outbox = self.handler, self.queue, self.outbox
        refused = {**handler.refused, "outbound": self.session.refused}
        queued = {"readings": queue.readings, "labels": queue.labels, "outbound": outbox.queued}
        return {
            "time": time.time(),
            "uptime": round(time.monotonic() - self._started, 1),
            "online": self.session.online_since is not None,
            "frames": self.frames.closed,
            "taken": handler.taken,
            "rates": self._rates,
            "refused": {kind: counter.counts for kind, counter in refused.items()},
            "ignored": handler.ignored,
            "late": self.devices.late,
            "dropped": {
                "readings": queue.shed,
                "refusals": handler.unpublished_refusals,
                "outbound": outbox.dropped,
                "frames": self.frames.skipped,
            },
            "queued": queued,
            "silent_filters": self.router.silent,
            "outages": self.session.outages.counts,
            "errors": self.errors.counts,
            "memory_mb": round(resident_bytes() / 2**20, 1),
            "peak_memory_mb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1),
            "available_memory_mb": round(self.limiter.available / 2**20, 1),
            "feature_limit": self.limiter.limit,
            "store": self.writer.health(),
            "history": self.history.health(),
            "commands": self.requests.health(),
        }

    async def run(self, topic: str, period: float) -> NoReturn:
        """Publish the figures, update the feature limit, and warn once of each silent filter."""
        max_silence = min(SILENT_FRAMES * period, MAX_SILENT_SECONDS)
        warned = False
        while True:
            taken, since = self.handler.taken.copy(), time.monotonic()
            await asyncio.sleep(INTERVAL)
            await self.frames.wait_for_gap()
            await in_thread(release_memory)  # what jobs and writes have freed
            now, online_since = time.monotonic(), self.session.online_since
            for kind, count in self.handler.taken.items():
                self._rates[kind] = round((count - taken[kind]) / (now - since), 2)
            with self.errors.catching("health"):
                self.limiter.update()
                self.outbox.send(topic, self.figures())
            if not warned and online_since is not None and now - online_since >= max_silence:
                warned = True
                warning = "a filter has never delivered; check its spelling, and the broker's ACL"
                for silent in self.router.silent:
                    log.warning(warning, filter=silent)
