"""A survey, for a person to read. Names come from the network, so each is made printable."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import orjson

from iobt_edge.protocol import printable
from iobt_edge.sniff.survey import Survey
from iobt_edge.sources import Source


def summary(survey: Survey) -> str:
    return "\n".join(map(printable, _summary_lines(survey)))


def starting_config(broker: str | None, sources: Iterable[Source], strays: Sequence[str]) -> str:
    """TOML. `strays` are topics that no source matched."""
    lines = ["# A config to start from: iobt-edge run --config FILE"]
    if broker:
        lines.append(f"broker = {_toml(broker)}  # with a login: mqtt://USER:PASSWORD@HOST:PORT")
    for source in sources:
        keys = source.model_dump(mode="json", exclude_defaults=True)
        lines += ["", "[[sources]]", *(f"{key} = {_toml(value)}" for key, value in keys.items())]
    if strays:
        lines += [
            "",
            "# Some topics match no source. To see what one would give, sniff again with --topic",
            "# and a --preset: mapping reads plain JSON, and senml reads SenML.",
            *(f"#   {printable(topic)}" for topic in strays),
        ]
    return "\n".join(lines)


def _summary_lines(survey: Survey) -> Iterator[str]:
    yield f"Messages: {survey.messages:,}. Sensors: {len(survey.sensors):,}."
    if not survey.sensors:
        yield "No readings were heard. Check the topics, and listen for longer."
    for name, seen in sorted(survey.sensors.items()):
        yield from ("", f"{name} ({seen.state}; reports: {seen.reports:,})")
        for channel, value in seen.channels.items():
            yield f"  taken     {channel} = {value}"
        left_out = defaultdict(list)
        for path, why in seen.skipped.items():
            if path not in seen.channels:
                left_out[why].append(path)
        for why, paths in left_out.items():
            yield f"  left out  {', '.join(paths)}: {why}"
    for why, count in survey.ignored.most_common():
        yield from ("", f"Ignored {count:,}: {why}")
        yield from (f"  {topic}" for topic in survey.examples[why])
    yield ""


def _toml(value: object) -> str:
    """JSON's text, numbers, booleans and lists are TOML's too."""
    return orjson.dumps(value).decode()
