"""TLS, logins and MQTT 5, on Mosquitto, with certificates that the test makes."""

import asyncio
import ssl
import subprocess

import pytest

from iobt_edge.mqtt.connection import Broker, LinkError, connect
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from tests.support.broker import free_port, needs_mosquitto
from tests.support.client import Probe
from tests.support.daemon import ROOT
from tests.support.site import LABEL, Site

pytestmark = needs_mosquitto
SECRET = "s3cret: #1"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """A folder with NAME.crt and NAME.key. `ca` has signed all but `stranger` and `manual*`."""
    folder = tmp_path_factory.mktemp("pki")

    def openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)

    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName="
    authority = "-addext keyUsage=keyCertSign"
    for name, extra in [
        ("ca", authority),
        ("stranger", authority),
        ("broker", f"{signed}IP:127.0.0.1"),
        ("elsewhere", f"{signed}DNS:elsewhere.invalid"),
        ("client", f"{signed}DNS:client.invalid"),
    ]:
        new_key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        openssl(f"req -x509 {new_key} -subj /CN={name} -out {name}.crt {extra}")
    openssl("pkey -in client.key -aes128 -passout pass:s3cret -out encrypted.key")

    # The recipe in mosquitto-tls(7). Its CA has no key usage, and its server no extensions at all.
    ca = "-keyout manual-ca.key -out manual-ca.crt -nodes -subj /CN=manual-ca"
    openssl(f"req -new -x509 -days 1 -extensions v3_ca {ca}")
    openssl("genrsa -out manual.key 2048")
    openssl("req -out manual.csr -key manual.key -new -subj /CN=localhost")
    by_ca = "-CA manual-ca.crt -CAkey manual-ca.key -CAcreateserial"
    openssl(f"x509 -req -in manual.csr {by_ca} -out manual.crt -days 1")
    return folder


@pytest.fixture
def secure(broker, pki):
    """Gives the broker a second listener, with TLS, and returns its URL."""
    port = free_port()

    def start(*lines, name="broker"):
        files = [f"cafile {pki}/ca.crt", f"certfile {pki}/{name}.crt", f"keyfile {pki}/{name}.key"]
        broker.restart(
            "\n".join(["allow_anonymous true", f"listener {port} 127.0.0.1", *files, *lines])
        )
        return f"mqtts://127.0.0.1:{port}"

    return start


def round_trip(payloads=(b"1",), **settings):
    async def talk():
        heard = asyncio.Queue()
        async with connect(
            Broker.of(Settings(**settings)),
            on_message=lambda _, payload, __: heard.put_nowait(payload),
        ) as connection:
            await connection.subscribe({"talk": 1})
            for payload in payloads:
                await connection.publish("talk", payload, qos=1)
            return [await heard.get() for _ in payloads]

    return asyncio.run(asyncio.wait_for(talk(), 30)) == list(payloads)


def passwords(folder, password):
    (file := folder / "passwords").touch(0o600)
    subprocess.run(["mosquitto_passwd", "-b", file, "edge", password], check=True)
    return f"password_file {file}"


@pytest.mark.parametrize("version", ["3.1.1", "5"])
def test_no_message_stays_behind_in_the_tls_buffer(secure, pki, version):
    payloads = [bytes(700_000), *(b"%d" % number for number in range(300))]
    assert round_trip(payloads, broker=secure(), tls_ca=pki / "ca.crt", mqtt_version=version)


def test_the_systems_authorities_are_the_default(secure, pki, monkeypatch):
    url = secure()
    with pytest.raises(LinkError, match="not trusted"):
        round_trip(broker=url)
    monkeypatch.setenv("SSL_CERT_FILE", str(pki / "ca.crt"))
    assert round_trip(broker=url)


@pytest.mark.parametrize(
    ("name", "ca", "why"), [("broker", "stranger", "certificate"), ("elsewhere", "ca", "mismatch")]
)
def test_a_wrong_authority_or_host_name_is_not_trusted(secure, pki, name, ca, why):
    with pytest.raises(LinkError, match=f"not trusted: .*{why}.*Check tls_ca"):
        round_trip(broker=secure(name=name), tls_ca=pki / f"{ca}.crt")


def test_a_ca_made_by_mosquittos_manual_is_accepted_and_still_verifies(secure, pki, monkeypatch):
    def as_on_python_3_13(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_on_python_3_13)
    by_address = secure(name="manual")
    by_name = by_address.replace("127.0.0.1", "localhost")
    assert round_trip(broker=by_name, tls_ca=pki / "manual-ca.crt")
    with pytest.raises(LinkError, match=r"not trusted: .*mismatch"):
        round_trip(broker=by_address, tls_ca=pki / "manual-ca.crt")
    with pytest.raises(LinkError, match="not trusted"):
        round_trip(broker=by_name, tls_ca=pki / "ca.crt")


def test_a_broker_can_require_a_client_certificate(secure, pki):
    url = secure("require_certificate true", "use_identity_as_username true")
    site = {"broker": url, "tls_ca": pki / "ca.crt"}
    assert round_trip(**site, tls_cert=pki / "client.crt", tls_key=pki / "client.key")
    for wrong in {}, {"tls_cert": pki / "stranger.crt", "tls_key": pki / "stranger.key"}:
        with pytest.raises(LinkError, match="client certificate"):
            round_trip(**site, **wrong)
    with pytest.raises(LinkError, match="mqtts://"):
        round_trip(broker=url.replace("mqtts", "mqtt"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tls_ca": "gone.crt"}, "tls_ca: cannot read gone.crt"),
        ({"tls_ca": "ca.key"}, "no certificate"),
        ({"tls_ca": "ca.crt", "broker": "mqtt://127.0.0.1"}, "mqtts://"),
        ({"tls_key": "client.key"}, "goes with tls_cert"),
        ({"tls_cert": "client.crt", "tls_key": "ca.key"}, "its own private key"),
        ({"tls_cert": "client.crt", "tls_key": "encrypted.key"}, "encrypted"),
        ({"password_file": SECRET}, "cannot read"),
        ({"password_file": "password"}, "the user and the password"),
        ({"password_file": "password", "broker": "mqtt://a:s3cret@127.0.0.1"}, "both"),
    ],
)
def test_an_unusable_file_is_explained_without_a_secret(pki, monkeypatch, settings, words):
    monkeypatch.chdir(pki)
    (pki / "password").write_text(SECRET)
    with pytest.raises(Refusal, match=words) as refusal:
        Broker.of(Settings(**{"broker": "mqtts://127.0.0.1"} | settings))
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("user", "text"),
    [("edge@", SECRET), ("edge@", f"\ufeff{SECRET}\r\n\r\n"), ("", f"edge\n{SECRET}\n")],
)
def test_a_password_file_logs_in_however_it_was_saved(broker, tmp_path, user, text):
    broker.restart(passwords(tmp_path, SECRET))
    (file := tmp_path / "login").write_bytes(text.encode())
    assert round_trip(broker=broker.url.replace("//", f"//{user}"), password_file=file)


def test_a_daemon_reads_its_credential_at_each_connect_and_learns_over_tls_and_mqtt_5(
    launch, broker, secure, pki, tmp_path
):
    url = secure(passwords(tmp_path, SECRET))
    (credential := tmp_path / "mqtt-password").write_text("edge\nold s3cret\n")
    # Its one filter overlaps the label's, and on MQTT 5 the broker sends a copy for each.
    (config := tmp_path / "site.toml").write_text(
        "mqtt_version = 5\nsources = [{ preset = 'native' }, { preset = 'senml', topic = '#' }]"
    )
    flags = "--config", config, "--tls-ca", pki / "ca.crt"
    daemon = launch(url, *flags, env={"CREDENTIALS_DIRECTORY": str(tmp_path)})
    daemon.wait_for_log("Not authorized")
    credential.unlink()
    daemon.wait_for_log("password_file: cannot read")
    credential.write_text(f"edge\n{SECRET}\n")
    daemon.wait_for_log('"online"')

    with Probe(broker.port) as probe:
        site = Site(probe)
        site.teach(40)
        site.show_until(lambda prediction: prediction["members"])
        for name in "first", "second":
            probe.publish(f"{ROOT}/label/{name}", "open")
        assert [probe.wait(f"{ROOT}/refusal")["task"] for _ in "12"] == ["first", "second"]

        daemon.stop()  # its session outlives the connection
        probe.publish(LABEL, {"value": "open", "id": "kept"})
        daemon.start()
        assert probe.wait(f"{ROOT}/refusal").items() >= {"id": "kept", "cause": "waited"}.items()
        assert "s3cret" not in f"{daemon.lines}{probe.heard}"
