import threading

import numpy as np  # noqa: F401  (it loads a BLAS)
import pytest
from threadpoolctl import ThreadpoolController

from iobt_edge.blas import single_threaded


@pytest.fixture
def thread_count():
    """Gives NumPy's BLAS three threads, and yields a function that reads how many it has."""
    blas = ThreadpoolController().select(user_api="blas")
    before = blas.info()
    for library in blas.lib_controllers:
        library.set_num_threads(3)
    blas.lib_controllers[0].clear_controlling_thread()
    yield lambda: min(library.num_threads for library in blas.lib_controllers)
    for library, info in zip(blas.lib_controllers, before, strict=True):
        library.set_num_threads(info["num_threads"])
    blas.lib_controllers[0].clear_controlling_thread()


def test_the_programs_own_setting_comes_back_even_after_an_error(thread_count):
    @single_threaded()
    def fit():
        raise ValueError(f"{thread_count()} thread")

    with pytest.raises(ValueError, match="1 thread"):
        fit()
    assert thread_count() == 3


def test_it_comes_back_when_fits_in_two_threads_overlap(thread_count):
    began, may_end = threading.Event(), threading.Event()

    @single_threaded()
    def job():
        began.set()
        may_end.wait()

    (thread := threading.Thread(target=job)).start()
    began.wait()
    with single_threaded():
        during = thread_count()
        may_end.set()
        thread.join()
    assert (during, thread_count()) == (1, 3)
