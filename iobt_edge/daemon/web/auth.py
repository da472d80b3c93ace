"""Access to the page. The token is in the path, so no other site can make a browser send it."""

import hmac
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from aiohttp import web

from iobt_edge.control.keys import page_token, read_key
from iobt_edge.protocol import Refusal

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
LOCKED = (Path(__file__).with_name("static") / "locked.html").read_bytes()


def locked_out() -> web.Response:
    """Says how to get the link. It cannot load files, so its style is inline, allowed by hash."""
    style = LOCKED.partition(b"<style>")[2].partition(b"</style>")[0]
    digest = b64encode(sha256(style).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; frame-ancestors 'none'"
    headers = HEADERS | {"Content-Security-Policy": policy}
    return web.Response(body=LOCKED, status=403, content_type="text/html", headers=headers)


def has_token(request: web.Request, key_file: Path) -> bool:
    """The key is read each time, so rotating it takes effect at once."""
    try:
        token = page_token(read_key(key_file))
    except Refusal:
        return False
    given = request.match_info.get("token", "")
    return given.isascii() and hmac.compare_digest(given, token)


def is_foreign(request: web.Request) -> bool:
    """Whether a page of another origin made the request. Only browsers send these headers."""
    if site := request.headers.get("Sec-Fetch-Site"):  # sent only to loopback, or over TLS
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host
