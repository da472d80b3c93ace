"""The key that commands are signed with: 64 hex digits in a file. No error quotes it."""

import os
import re
import secrets
import tempfile
from pathlib import Path

from iobt_edge.protocol import Refusal

KEY_FILE = "control.key"  # in the state folder
KEY_PATTERN = re.compile(r"[0-9a-fA-F]{64}")


def read_key(path: Path) -> bytes:
    """The digits themselves are the HMAC key, which is how `openssl dgst -hmac` takes one."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(256).strip()
    except OSError as error:
        raise Refusal("no_key", f"cannot read the key in {path}: {error.strerror}") from None
    if not KEY_PATTERN.fullmatch(text):
        raise Refusal("no_key", f"{path} does not hold a key, which is 64 hex digits")
    return text.lower().encode()


def make_key(path: Path) -> None:
    """Put a new key in place, whole or not at all. Raises OSError.

    It belongs to whoever had the old key, or else the folder: root may do this for the daemon.
    """
    owner = (path if path.exists() else path.parent).stat()
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)  # 0600
    try:
        with os.fdopen(descriptor, "w") as file:
            if os.geteuid() == 0 and owner.st_uid != 0:
                os.fchown(descriptor, owner.st_uid, owner.st_gid)
            print(secrets.token_hex(32), file=file, flush=True)
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)  # or a power cut could bring back a key that was withdrawn
    finally:
        os.close(folder)
