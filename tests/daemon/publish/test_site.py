"""The state of the site, on its retained topic and in the log."""

import random

from structlog.testing import capture_logs

from iobt_edge.daemon.counters import LOG_BURST
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.publish.site import SitePublisher
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import SiteChange
from tests.support.client import Probe
from tests.support.daemon import ROOT
from tests.support.gateway import strict_bus
from tests.support.site import PREDICTION

SITE = f"{ROOT}/site"
SENSORS = ["a", "b", "c", "d"]


def test_changes_are_logged_sparingly_and_never_as_warnings():
    SitePublisher(bus := strict_bus(), Outbox(), Topics("hall", "sensors"))
    with capture_logs() as lines:
        bus.publish(*[SiteChange(1, ("a", "b")), SiteChange(1, ())] * 500)
    assert [line["log_level"] for line in lines] == ["info"] * LOG_BURST
    assert [line["event"] for line in lines[:2]] == ["site unfamiliar", "site familiar"]


def test_an_unfamiliar_state_is_retained_until_the_next_run(launch, broker, probe):
    def report(level):
        for sensor in SENSORS:
            probe.publish(f"sensors/{sensor}", rng.gauss(level, 0.1), qos=0)
        probe.skip(PREDICTION)
        probe.wait(PREDICTION)

    daemon, rng = launch(broker.url, period=0.01), random.Random(0)
    assert probe.wait(SITE)["state"] == "familiar"
    for _ in range(400):
        report(rng.random())
    for _ in range(400):
        report(3 + rng.random())
        if len(probe.heard[SITE]) > 1:
            break
    with Probe(broker.port, [SITE]) as latecomer:
        site = latecomer.wait(SITE)
    assert site["state"] == "unfamiliar"
    assert len(set(site["sensors"]) & set(SENSORS)) > 1

    assert daemon.stop() == 0
    daemon.start()
    probe.wait(SITE, lambda now: now["state"] == "familiar" and now["since"] > site["since"])
