"""The state folder: where it is, and whose."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings


def state_folder(settings: Settings) -> Path:
    if given := settings.state_dir or os.environ.get("STATE_DIRECTORY"):
        return Path(given).expanduser()
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(home, "iobt-edge", settings.node)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The kernel lifts the lock however the process ends."""
    with ExitStack() as stack:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(
                "state_in_use",
                f"another iobt-edge is using {folder}; stop it, or give this one its own state_dir",
            ) from None
        except OSError as error:
            raise Refusal(
                "bad_config", f"state_dir: cannot write in {folder}: {error.strerror}"
            ) from None
        yield
