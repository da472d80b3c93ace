"""The native format: `<base>/<sensor>[/<channel>]`, with a map or a single value."""

from iobt_edge.formats.devices.decoder import UNKNOWN_TOPIC, Decoder, by_channel
from iobt_edge.formats.devices.field_filter import CLOCK, is_unavailable, take_rate
from iobt_edge.formats.devices.messages import Decoded, Report, Unavailable
from iobt_edge.formats.payloads import as_time, is_flat, parse
from iobt_edge.protocol import Refusal
from iobt_edge.sources import Source


class NativeDecoder(Decoder):
    rules = ()  # the sender chose these channels for this daemon, so none is left out by name

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._prefix = f"{source.base_topic}/" if source.base_topic else ""
        self._takes_all = not (source.skip or source.only or source.time)

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        if not topic.startswith(self._prefix):
            return [UNKNOWN_TOPIC]
        sensor, _, channel = topic[len(self._prefix) :].partition("/")
        message = parse(payload)
        separate = bool(channel) and type(message) is not dict
        if self._takes_all:  # fast path for the common case; the engine checks the names
            flat = {channel.replace("/", "."): message} if channel else message
            if type(flat) is dict and is_flat(flat):
                return [Report(sensor, flat, liveness=self._liveness, separate_channels=separate)]
        if not channel and is_unavailable(message):
            return [Unavailable(sensor)]

        values = by_channel(message, channel)
        prefix = f"{channel.replace('/', '.')}." if channel else ""
        exclude = {prefix + self.source.time: CLOCK} if self.source.time else {}
        report = self._report(sensor, next((as_time(values.get(path)) for path in exclude), None))
        report.rate = take_rate(values, prefix + self.source.rate)
        report.separate_channels = separate
        self._fields.apply(report, values, exclude)
        if self._takes_all and report.is_empty():
            why = next(iter(report.skipped.values()), "an empty map")
            raise Refusal(
                "no_reading", f"the message holds no usable number, boolean or state: {why}"
            )
        return [report]
