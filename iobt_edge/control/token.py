"""The page's token, and the link that carries it."""

import hmac

TOKEN_BYTES = 16
PURPOSE = b"the page's token"  # no request signs these bytes, so no signature is a token
ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def page_token(key: bytes) -> str:
    """It changes with the key, and tells nothing of it."""
    return hmac.digest(key, PURPOSE, "sha256")[:TOKEN_BYTES].hex()


def page_link(host: str, port: int, key: bytes) -> str:
    """The token is in the path: a cookie would also go to every other port of the host."""
    host = ANY_ADDRESS.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/page/{page_token(key)}/"
