import subprocess
import sys

PROGRAM = """
import gc, weakref
from iobt_edge.daemon.process import long_lived, release_memory, finish_startup

def megabytes():
    return int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]) / 1024

class Cycle:
    def __init__(self):
        self.loop = self

with long_lived():
    module = Cycle()
kept, dropped = Cycle(), weakref.ref(Cycle())
finish_startup()
assert gc.isenabled() and dropped() is None
assert not any(each is module or each is kept for each in gc.get_objects())

blocks = [b"x" * 2**16 for _ in range(512)]
del blocks[:-1]
before = megabytes()
release_memory()
assert megabytes() < before - 16
"""


def test_start_up_is_left_out_of_collections_and_freed_memory_is_given_back():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
