"""Formats an inventory as text. Names come from the network, so control characters are escaped."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import orjson

from iobt_edge.formats.devices.field_filter import IDENTIFIER
from iobt_edge.protocol import printable, split_state
from iobt_edge.sniff.inventory import Inventory
from iobt_edge.sources import Source


def summary(inventory: Inventory) -> str:
    return "\n".join(map(printable, _summary_lines(inventory)))


def starting_config(broker: str | None, sources: Iterable[Source], unmatched: Sequence[str]) -> str:
    """A config in TOML for these sources. `unmatched` are topics that no source matched."""
    lines = ["# A config to start from: iobt-edge run --config FILE"]
    if broker:
        lines.append(f"broker = {_toml(broker)}  # with a login: mqtt://USER:PASSWORD@HOST:PORT")
    for source in sources:
        keys = source.model_dump(mode="json", exclude_defaults=True)
        lines += ["", "[[sources]]", *(f"{key} = {_toml(value)}" for key, value in keys.items())]
    if unmatched:
        lines += [
            "",
            "# Some topics match no source. To see what one would give, sniff again with --topic",
            "# and a --preset: mapping reads plain JSON, and senml reads SenML.",
            *(f"#   {printable(topic)}" for topic in unmatched),
        ]
    return "\n".join(lines)


def _summary_lines(inventory: Inventory) -> Iterator[str]:
    yield f"Messages: {inventory.messages:,}. Sensors: {len(inventory.sensors):,}."
    if not inventory.sensors:
        yield "No readings were heard. Check the topics, and listen for longer."
    for name, seen in sorted(inventory.sensors.items()):
        yield from ("", f"{name} ({seen.state}; reports: {seen.reports:,})")
        words = defaultdict(list)
        for channel, value in seen.channels.items():
            if state := split_state(channel):
                words[state[0]].append(state[1])
            else:
                yield f"  taken     {channel} = {value}"
        for channel, its in words.items():
            if seen.skipped.get(channel) != IDENTIFIER:
                yield f"  states    {channel}: {', '.join(its)}"
        left_out = defaultdict(list)
        for path, why in seen.skipped.items():
            if why == IDENTIFIER or not (path in seen.channels or path in words):
                left_out[why].append(path)
        for why, paths in left_out.items():
            yield f"  left out  {', '.join(paths)}: {why}"
    for ignored, count in inventory.ignored.most_common():
        yield from ("", f"Ignored {count:,}: {ignored.why}")
        yield from (f"  {topic}" for topic in inventory.examples[ignored])
    yield ""


def _toml(value: object) -> str:
    """JSON strings, numbers, booleans and lists are also valid TOML."""
    return orjson.dumps(value).decode()
