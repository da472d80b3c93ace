"""The page's server, with made-up panels, and viewers that misbehave."""

import asyncio
import json
import socket
import time
from contextlib import asynccontextmanager
from itertools import count
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from iobt_edge.control.keys import make_key, page_token, read_key
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.daemon.web import read_cache, routes, stream
from iobt_edge.protocol import Refusal


@pytest.fixture
def serving(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "UPDATE_INTERVAL", 0.01)
    make_key(key_file := tmp_path / "key")

    async def run(command, arguments, via):
        assert via == "page"
        return command.name

    @asynccontextmanager
    async def serve(**builders):
        calls = {name: (build,) if callable(build) else build for name, build in builders.items()}
        panels, errors = SimpleNamespace(for_view=lambda view: calls), ErrorCounter("bug")
        updates, app = stream.UpdateStream(lambda _: asyncio.sleep(0), errors), web.Application()
        app.add_routes(routes.PageRoutes(panels, updates, run, key_file, errors).routes())
        async with TestClient(TestServer(app)) as client, asyncio.timeout(30):
            yield client, f"/page/{page_token(read_key(key_file))}/"

    return serve


def test_a_stalled_viewer_holds_up_no_other_and_is_dropped(serving, monkeypatch):
    monkeypatch.setattr(routes, "WRITE_TIMEOUT", 0.5)
    monkeypatch.setattr(routes, "MAX_VIEWERS", 2)
    numbers = count()

    async def main():
        async with serving(bulk=lambda: f"{next(numbers):100000}") as (client, root):
            reader = await client.get(f"{root}live")
            with socket.create_connection((client.host, client.port)) as stalled:
                stalled.sendall(f"GET {root}live HTTP/1.1\r\nHost: gateway\r\n\r\n".encode())
                stalled.setblocking(False)
                assert b" 200 " in await asyncio.get_running_loop().sock_recv(stalled, 20)
                refusals = 0
                while (await client.get(f"{root}live")).status == 503:
                    refusals += 1
                    assert await reader.content.readany()
                assert refusals > 1

    asyncio.run(main())


def test_viewers_share_what_is_built_get_only_changes_and_outlive_a_defect(serving, monkeypatch):
    numbers = count()

    async def main():
        panels = {"fixed": lambda: "same", "broken": lambda: 1 / 0, "n": lambda: next(numbers)}
        async with serving(**panels) as (client, root):
            monkeypatch.setattr(stream, "UPDATE_INTERVAL", 1e9)
            for _ in range(3):
                first = await (await client.get(f"{root}live")).content.readline()
                assert json.loads(first) == {"fixed": "same", "n": 0}
            monkeypatch.setattr(stream, "UPDATE_INTERVAL", 0.01)
            content = (await client.get(f"{root}live")).content
            await content.readline()
            while not (update := json.loads(await content.readline())):
                pass
            assert list(update) == ["n"]

    asyncio.run(main())


def test_viewers_share_a_read_from_disk_and_none_is_held_up_by_a_slow_or_failed_one(serving):
    reads, disk = [], asyncio.Event()

    async def slow():
        reads.append("slow")
        await disk.wait()
        return "read"

    async def failing():
        raise Refusal("not_saved", "the disk is gone")

    async def main():
        panels = {
            read.__name__: read_cache.StoredPanel((read,), max_age=1e9, revision=0)
            for read in (slow, failing)
        }
        async with serving(**panels, live=lambda: 1) as (client, root):
            viewers = [(await client.get(f"{root}live")).content for _ in range(3)]
            for content in viewers:
                assert "slow" not in json.loads(await content.readline())
            disk.set()
            for content in viewers:
                while json.loads(await content.readline()).get("slow") != "read":
                    pass
            first = await (await client.get(f"{root}live")).content.readline()
            error = {"error": "the disk is gone"}
            assert json.loads(first) == {"slow": "read", "failing": error, "live": 1}
        assert reads == ["slow"]

    asyncio.run(main())


def test_only_the_token_opens_anything_and_only_the_pages_commands_run(serving):
    async def main():
        async with serving() as (client, root):

            async def cause(path, **request):
                return (await (await client.post(root + path, **request)).json()).get("cause")

            for wrong in "/", "/page/0123/", "/page/é/":
                for path in "", "live", "static/main.js", "static/index.html":
                    assert (await client.get(wrong + path)).status == 403
                assert (await client.post(f"{wrong}command/label", json={"value": 1})).status == 403
            page = await client.get(root.removesuffix("/"))
            assert (page.status, page.url.path) == (200, root)
            assert page.headers["Referrer-Policy"] == "no-referrer"
            assert not page.cookies
            assert (await client.get(f"{root}static/..%2Froutes.py")).status == 404
            assert (await client.get(f"{root}live?span=0")).status == 400

            label = {"value": "open"}
            assert await cause("command/label", json=label) is None
            future = label | {"start": 0, "end": time.time() + 3600}
            assert await cause("command/label", json=future) == "bad_arguments"
            assert await cause("command/reset", json={"task": "default"}) == "unknown_command"
            assert await cause("fault", json={"sensor": "a", "fault": "gone"}) == "not_found"
            assert await cause("command/label", json={"valve": 1}) == "bad_arguments"
            assert await cause("command/label", data=json.dumps(label)) == "malformed"
            assert await cause("command/label", json={"value": "x" * 20_000}) == "malformed"
            for foreign in {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}:
                assert await cause("command/label", json=label, headers=foreign) == "foreign_origin"

    asyncio.run(main())
