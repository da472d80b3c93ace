"""The key that signs commands, and the page's token, derived from it. No error quotes the key."""

import hmac
import os
import re
import secrets
import tempfile
from pathlib import Path

from iobt_edge.protocol import Refusal

KEY_FILE = "control.key"  # in the state folder
KEY_PATTERN = re.compile(r"[0-9a-fA-F]{64}")
TOKEN_BYTES = 16
TOKEN_MESSAGE = b"the page's token"  # no request signs these bytes, so no signature is a token
LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def read_key(path: Path) -> bytes:
    """Return the 64 hex digits undecoded, which is how `openssl dgst -hmac` takes a key."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(256).strip()
    except OSError as error:
        raise Refusal("no_key", f"cannot read the key in {path}: {error.strerror}") from None
    if not KEY_PATTERN.fullmatch(text):
        raise Refusal("no_key", f"{path} does not hold a key, which is 64 hex digits")
    return text.lower().encode()


def make_key(path: Path) -> None:
    """Atomically write a new key, readable only by its owner. Raises OSError.

    It gets the old key's owner, or else the folder's, so that root can do this for the daemon.
    """
    owner = (path if path.exists() else path.parent).stat()
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)  # mode 0600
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
        os.fsync(folder)  # otherwise a power cut could bring the old key back
    finally:
        os.close(folder)


def page_token(key: bytes) -> str:
    """An HMAC of a fixed message, so it changes with the key and does not reveal it."""
    return hmac.digest(key, TOKEN_MESSAGE, "sha256")[:TOKEN_BYTES].hex()


def page_link(host: str, port: int, key: bytes) -> str:
    """The token goes in the path, because a cookie would be sent to every port of the host."""
    host = LOOPBACK_FOR.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/page/{page_token(key)}/"
