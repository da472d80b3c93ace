"""An audit as one self-contained HTML page."""

from iobt_edge.audit import plots, wording
from iobt_edge.audit.findings import Channel, Findings
from iobt_edge.audit.periods import Period
from iobt_edge.audit.wording import Wording
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.planning.report.templating import environment

# The plots share this many columns, which keeps the page of a large site to a few megabytes.
PAGE_COLUMNS, MIN_COLUMNS = 200_000, 64
MAX_UNFOLDED = 24  # sound sensors, or sound channels of one sensor; more are folded away
MIN_SHADE = 0.003  # of a plot's width, so that the briefest period is visible


def page(title: str, findings: Findings, recording: Recording) -> str:
    span = findings.end - findings.start
    channels = sum(len(sensor.channels) for sensor in findings.sensors)
    columns = max(PAGE_COLUMNS // (channels or 1), MIN_COLUMNS)

    def plot(channel: Channel) -> plots.Plot | None:
        usual = channel.usual_range
        return plots.plot(channel.trace, usual, span, columns) if usual else None

    def shade(period: Period) -> tuple[int, int]:
        """Its left edge and its width on a plot."""
        width = max(period.duration(findings.end) / (span or 1), MIN_SHADE)
        left = min((period.start - findings.start) / (span or 1), 1 - width)
        return round(plots.WIDTH * left), round(plots.WIDTH * width)

    return (
        environment(__package__)
        .get_template("audit.html")
        .render(
            title=title,
            findings=findings,
            words=Wording(findings, recording),
            wording=wording,
            plot=plot,
            shade=shade,
            ticks=plots.ticks(*map(recording.as_written, (findings.start, findings.end))),
            width=plots.WIDTH,
            height=plots.HEIGHT,
            max_unfolded=MAX_UNFOLDED,
        )
    )
