"""Our own format: `<base>/<sensor>[/<channel>]`, with a map or one value."""

from iobt_edge.formats.devices.decoder import UNKNOWN_TOPIC, Decoder, by_channel
from iobt_edge.formats.devices.field_filter import CLOCK, take_rate
from iobt_edge.formats.devices.messages import Decoded, Report
from iobt_edge.formats.payloads import as_time, is_flat, parse
from iobt_edge.protocol import Refusal
from iobt_edge.sources import Liveness, Source


class NativeDecoder(Decoder):
    """Whoever sends this chose what to send, so no channel is left out by its name."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, Liveness.PERIODIC, rules=())
        self._prefix = f"{source.base_topic}/" if source.base_topic else ""
        self._takes_all = not (source.skip or source.only or source.time)

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        if not topic.startswith(self._prefix):
            return [UNKNOWN_TOPIC]
        sensor, _, channel = topic[len(self._prefix) :].partition("/")
        message = parse(payload)
        if self._takes_all:  # the usual cases, kept cheap; the engine checks names once
            flat = {channel.replace("/", "."): message} if channel else message
            if type(flat) is dict and is_flat(flat):
                return [Report(sensor, flat, liveness=self._liveness)]

        values = by_channel(message, channel)
        under = f"{channel.replace('/', '.')}." if channel else ""
        spent = {under + self.source.time: CLOCK} if self.source.time else {}
        report = self._report(sensor, next((as_time(values.get(path)) for path in spent), None))
        report.rate = take_rate(values, under + self.source.rate)
        self._sieve.sift(report, values, spent)
        if self._takes_all and not (report.readings or report.waves):
            why = next(iter(report.skipped.values()), "an empty map")
            raise Refusal("no_reading", f"the message holds no usable number or boolean: {why}")
        return [report]
