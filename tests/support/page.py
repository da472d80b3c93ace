"""The page's panels for an in-process gateway."""

import orjson

from iobt_edge.daemon.bus import BrokerState
from iobt_edge.daemon.web.read_cache import StoredPanel, as_json
from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.daemon.web.views.panels import Panels
from iobt_edge.daemon.web.views.past import PastPanels
from iobt_edge.daemon.web.views.sensors import SensorList
from iobt_edge.daemon.web.views.view import PageView


def page_of(gateway):
    """A function that builds the panel of a name and a view, as a browser receives it."""
    engine, settings = gateway.engine, gateway.commands.settings
    recorder = PageRecorder(engine, gateway.bus, settings.tasks)
    gateway.bus.publish(BrokerState(outage=None), *map(engine.selection, settings.tasks))
    sensors = SensorList(engine, recorder, settings.never_dropped(), lambda _: gateway.now)
    stores = gateway.history, gateway.writer
    past = PastPanels(engine, recorder, sensors, *stores, settings.period, lambda: gateway.unix_now)
    panels = Panels(settings, engine, recorder, sensors, past, dict, {})

    def built(name, **view):
        panel = panels.for_view(PageView(**view))[name]
        is_stored = isinstance(panel, StoredPanel)
        build, *arguments = panel.call if is_stored else panel
        made = build(*arguments)
        return orjson.loads(as_json(gateway.do(made) if is_stored else made))

    return built
