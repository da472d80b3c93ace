"""`ctl import`: uploads a file in signed parts, has the daemon apply it, and reports."""

import asyncio
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from iobt_edge.cli.ctl.client import Ask, NodeClient
from iobt_edge.cli.ctl.import_files import ImportFile, Offer
from iobt_edge.cli.recordings import name_list, progress_bar
from iobt_edge.control.requests import PART_BYTES
from iobt_edge.control.schema import IMPORT, IMPORT_BEGIN, IMPORT_PART, IMPORT_STEPS
from iobt_edge.control.upload import encode_block

MAX_NAMES_SHOWN = 30  # in one list of the summary


async def send(file: ImportFile, task: str | None, client: NodeClient) -> Any:
    async with client.connected(*IMPORT_STEPS) as ask:
        offer = Offer(**await ask(IMPORT_BEGIN, {"import_id": file.import_id, "task": task}))
        parts = rows = 0
        blocks = await asyncio.to_thread(file.blocks, offer, task)  # it may read the file again
        with progress_bar("Importing") as show_progress:
            for block, share in blocks:
                parts = await _send_block(ask, offer.upload, parts, encode_block(block))
                show_progress(share, rows := rows + len(block.times))
            return await ask(IMPORT, {"upload": offer.upload, "parts": parts})


def summary(result: dict[str, Any]) -> Iterator[str]:
    for task, taught in result["tasks"].items():
        yield f"{task}: learned {taught['frames']:,} frames"
        if taught["frames"] + taught["duplicates"] >= taught["room"]:
            yield "  They are a sample, since that is all that one import has room for."
        if taught["replaced"]:
            yield f"  They replace the {taught['replaced']:,} of an earlier import of this file."
        if taught["duplicates"]:
            yield f"  It had {taught['duplicates']:,} others already."
    if not result["tasks"]:
        yield "No task learned anything, as the file has no labels for any; see --label."
    yield "Trust: " + ("warmed up" if result["warmed_up"] else "learns from this site alone")
    yield f"Matched sensors: {_names(result['matched'])}"
    for key, title in (
        ("only_in_file", "In the file, but not reporting here"),
        ("only_here", "Reporting here, but not in the file"),
        ("unmatched_channels", "Channels that their sensors do not report here"),
    ):
        if result[key]:
            yield f"{title}: {_names(result[key])}"
    if result["only_in_file"] and result["only_here"]:
        yield "If some are the same sensors, import the file again with --rename OLD=NEW."
    if result["tasks"] or result["warmed_up"]:
        yield f"To undo: iobt-edge ctl forget-import {result['import_id']}"


async def _send_block(ask: Ask, upload: str, parts: int, block: bytes) -> int:
    """Takes and returns the number of parts that have been sent."""
    for start in range(0, len(block), PART_BYTES):
        data, is_last = block[start : start + PART_BYTES], start + PART_BYTES >= len(block)
        part = {"number": parts, "data": b64encode(data).decode(), "ends_block": is_last}
        await ask(IMPORT_PART, {"upload": upload, **part})
        parts += 1
    return parts


def _names(names: list[str]) -> str:
    return name_list(names, MAX_NAMES_SHOWN)
