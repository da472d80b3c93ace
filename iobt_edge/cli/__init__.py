"""The command line."""

import sys
from importlib import import_module

# structlog imports Rich and Pygments if it can, for a style of traceback that we do not use. That
# would add 4 MB to the daemon, and a twentieth to its start.
if "rich" not in sys.modules:
    sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        import_module("structlog")
    finally:
        del sys.modules["rich"]
