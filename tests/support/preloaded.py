"""What the fork server of forked.py loads, once for all its processes."""

import gc
import sys
from importlib import import_module

sys.modules.setdefault("scipy", None)  # as `run` does
for module in ("iobt_edge.cli.run", "iobt_edge.daemon.app", "tests.support.forked"):
    import_module(module)
import_module("iobt_edge.engine").warm_up()
gc.freeze()
