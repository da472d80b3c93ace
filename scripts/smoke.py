"""Check that an installed command can `replay` and `run`: smoke.py PATH/TO/iobt-edge"""

import asyncio
import json
import subprocess
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from iobt_edge.demo.broker import LOOPBACK, embedded_broker
from iobt_edge.demo.client import SiteClient
from iobt_edge.demo.site import simulate
from iobt_edge.mqtt.connection import Broker, connect
from iobt_edge.settings import Settings

ROWS = 400


def check_replay(command: str, folder: Path) -> None:
    recording, out = folder / "site.csv", folder / "predictions.jsonl"
    steps = list(islice(simulate(), ROWS))
    rows = [
        f"{readings['flow_meter']['litres_per_second']},{readings['drive']['amps']},{condition}\n"
        for condition, readings in steps
    ]
    recording.write_text("flow,amps,label\n" + "".join(rows))
    subprocess.run([command, "replay", recording, "--out", out], check=True, stdout=subprocess.PIPE)
    predictions = [json.loads(line)["prediction"] for line in out.read_text().splitlines()]
    right = sum(p == step.condition for p, step in zip(predictions, steps, strict=True))
    assert right > ROWS / 2, f"replay got only {right} of {ROWS} rows right"


async def check_run(command: str, folder: Path) -> None:
    site = SiteClient(Settings(node="smoke", period=0.05))
    site.labelling = True
    async with (
        embedded_broker() as port,
        connect(Broker(LOOPBACK, port), on_message=site.on_message) as link,
    ):
        await link.subscribe({f"{site.root}/#": 0})
        flags = f"--broker mqtt://{LOOPBACK}:{port} --node smoke --period 0.05".split()
        daemon = await asyncio.create_subprocess_exec(command, "run", *flags, "--state-dir", folder)
        playing = asyncio.create_task(site.play(simulate(), link.publish_nowait))
        try:
            await site.until("come online", lambda: site.status == "online", timeout=180)
            await site.until("predict", lambda: any(a.prediction for a in site.predictions))
        finally:
            playing.cancel()
            daemon.terminate()
            status = await daemon.wait()
    assert status == 0, f"run ended with status {status}"


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        check_replay(sys.argv[1], Path(scratch))
        asyncio.run(check_run(sys.argv[1], Path(scratch)))
    print("replay and run work")
