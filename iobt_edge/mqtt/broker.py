"""A broker's address, credentials and TLS settings. No error message here quotes a secret."""

import os
import ssl
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn, Self
from urllib.parse import unquote, urlsplit

from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings

PORTS = {"mqtt": 1883, "mqtts": 8883}
CREDENTIAL = "mqtt-password"  # its name in systemd's LoadCredential=
MAX_PASSWORD_FILE = 16_384  # characters, which MQTT can carry in any script


@dataclass(frozen=True, slots=True)
class Tls:
    """The broker is always verified: by `ca`, or else by the system's authorities."""

    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None  # None if the key is in `cert`

    def context(self) -> ssl.SSLContext:
        """Read the files afresh, so that a renewed certificate needs no restart."""
        for setting, path in [("tls_ca", self.ca), ("tls_cert", self.cert), ("tls_key", self.key)]:
            try:
                if path:
                    path.open("rb").close()  # ssl's own error would not say which file it was
            except OSError as error:
                raise _bad(f"{setting}: cannot read {path}: {error.strerror}") from None
        try:
            context = ssl.create_default_context(cafile=self.ca)
        except ssl.SSLError:
            raise _bad(f"tls_ca: {self.ca} holds no certificate in PEM format") from None
        # Python 3.13 turns on strict RFC 5280 checks, which refuse a CA that lacks the key usage
        # extension, as those made by Mosquitto's manual do. The chain and host are still verified.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        try:
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password=_refuse_encrypted_key)
        except ssl.SSLError:
            problem = f"{self.cert} needs its own private key, both as PEM"
            raise _bad(f"tls_cert and tls_key: {problem}") from None
        return context


@dataclass(frozen=True, slots=True)
class Broker:
    """Neither `str` nor `repr` shows the password."""

    host: str
    port: int = PORTS["mqtt"]
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    password_file: Path | None = None
    tls: Tls | None = None
    mqtt5: bool = False
    keepalive: int = Settings.model_fields["keepalive"].default

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """The broker that the settings describe. Raises a Refusal if a file is unusable."""
        broker = cls.parse(settings.broker)
        tls = Tls(settings.tls_ca, settings.tls_cert, settings.tls_key)
        if tls != Tls() and not broker.tls:
            raise _bad("tls_ca, tls_cert and tls_key need a broker that starts with mqtts://")
        if tls.key and not tls.cert:
            raise _bad("tls_key goes with tls_cert")
        if settings.password_file and broker.password:
            raise _bad("a password is in both broker and password_file; keep only the file")
        broker = replace(
            broker,
            password_file=None if broker.password else settings.password_file or _credential(),
            tls=tls if broker.tls else None,
            mqtt5=settings.mqtt_version == "5",
            keepalive=settings.keepalive,
        )
        broker.login()
        if broker.tls:
            broker.tls.context()
        return broker

    @classmethod
    def parse(cls, url: str) -> Self:
        # No message quotes the URL: in a malformed one, any part may be the password.
        with suppress(ValueError):
            parts = urlsplit(url.strip())
            rest = parts.path.strip("/") + parts.query + parts.fragment
            if parts.scheme in PORTS and parts.hostname and parts.port != 0 and not rest:
                return cls(
                    parts.hostname.encode("idna").decode(),
                    parts.port or PORTS[parts.scheme],
                    parts.username and unquote(parts.username),
                    parts.password and unquote(parts.password),
                    tls=Tls() if parts.scheme == "mqtts" else None,
                )
        raise Refusal(
            "bad_broker",
            "broker must be mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS, with a port from 1 to "
            "65535. USER@ or USER:PASSWORD@ may come before the host; percent-encode any "
            "/ ? # [ ] or % in them",
        )

    def login(self) -> tuple[str | None, str | None]:
        """The user and the password. Their file is read afresh, so a change needs no restart."""
        if not (path := self.password_file):
            return self.username, self.password
        try:
            with path.open(encoding="utf-8-sig") as file:
                lines = file.read(MAX_PASSWORD_FILE).strip("\n").split("\n")
        except OSError as error:
            # Its name is left out: it may be a password that was given in place of a file.
            raise _bad(f"password_file: cannot read the file: {error.strerror}") from None
        except UnicodeDecodeError:
            raise _bad(f"password_file: {path} is not UTF-8; save it as UTF-8") from None
        match lines:
            case [password] if password and self.username:
                return self.username, password
            case [user, password] if self.username in (None, user):
                return user, password
        raise _bad(
            f"password_file: {path} must hold the user and the password, a line each; or only "
            "the password, with the user in the broker's URL, as in mqtts://USER@HOST"
        )

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


def _credential() -> Path | None:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return path if folder and (path := Path(folder, CREDENTIAL)).exists() else None


def _refuse_encrypted_key() -> NoReturn:
    """Without this callback, OpenSSL would wait for a pass phrase from a terminal."""
    raise _bad("tls_key: the key is encrypted; decrypt it with openssl pkey, and guard the file")


def _bad(problem: str) -> Refusal:
    return Refusal("bad_config", problem)
