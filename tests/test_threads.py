import asyncio
import threading

import pytest

from iobt_edge.threads import in_thread


def test_the_result_or_the_error_comes_back_from_another_thread():
    assert asyncio.run(in_thread(threading.get_ident)) != threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        asyncio.run(in_thread(lambda: 1 / 0))


def test_a_loop_closes_without_waiting_for_blocked_work():
    started, release, finished = threading.Event(), threading.Event(), threading.Event()

    def blocked():
        started.set()
        release.wait(30)
        finished.set()

    async def abandon():
        work = asyncio.create_task(in_thread(blocked))
        await in_thread(started.wait)
        work.cancel()

    asyncio.run(abandon())
    assert not finished.is_set()
    release.set()
