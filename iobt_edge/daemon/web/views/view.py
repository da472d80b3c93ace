"""What a viewer has chosen to see, and what all panels share."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from iobt_edge.control.schema import MAX_LISTED
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.durations import WEEK
from iobt_edge.protocol import MAX_NAME_LENGTH

UNSURE = 0.7  # confidence below which a label is worth asking for
MAX_CHOSEN_CHANNELS = 12  # one for each card on a page

Json = dict[str, Any]
Filter = Literal["all", "troubled", "used", "unneeded", "unfamiliar"]


class PageView(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    task: str = ""  # the first, if there is none of this name
    span: float | None = Field(None, ge=1, le=WEEK)  # seconds; None for one that suits the site
    end: float | None = Field(None, ge=0)  # of the span; None for the present
    show: Filter = "all"
    find: str = Field("", max_length=MAX_NAME_LENGTH)
    skip: int = Field(0, ge=0)
    listing: int = 0  # for as long as it stays the same, the sensors keep their order
    channel: Annotated[tuple[str, ...], Field(max_length=MAX_CHOSEN_CHANNELS)] = ()  # to plot
    messages: int = Field(0, ge=0, le=MAX_LISTED)  # how many of the latest labels to list


def unix_offset() -> float:
    """Unix time minus the engine's. It is rounded, or its jitter would change every panel."""
    return round(clock_offset(), 2)
