import os
import resource
import stat

import pytest

from iobt_edge.cli.main import main
from iobt_edge.control.keys import KEY_FILE, make_key, page_token, read_key
from iobt_edge.protocol import Refusal


def test_each_key_is_new_and_private(tmp_path):
    path = tmp_path / "control.key"
    make_key(path)
    first = read_key(path)
    path.chmod(0o644)
    make_key(path)
    assert read_key(path) != first
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_key_that_root_makes_belongs_to_the_daemons_user(tmp_path):
    path = tmp_path / "control.key"
    os.chown(tmp_path, 901, 902)
    make_key(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (901, 902)
    os.chown(tmp_path, 0, 0)  # as a container's volume may be
    make_key(path)
    assert path.stat().st_uid == 901


def test_a_write_that_fails_leaves_the_old_key(tmp_path):
    path = tmp_path / "control.key"
    make_key(path)
    old, limits = read_key(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            make_key(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_key(path) == old
    assert list(tmp_path.iterdir()) == [path]


def test_a_copy_that_an_editor_saved_is_the_same_key(tmp_path):
    (tmp_path / "copy").write_bytes(b"\xef\xbb\xbf " + b"AB" * 32 + b"\r\n\r\n")
    assert read_key(tmp_path / "copy") == b"ab" * 32


@pytest.mark.parametrize("content", [b"", b"\0" * 65, b"c0ffee" * 10, b"\xff" + b"c0ffee" * 10])
def test_a_damaged_key_is_refused_and_not_quoted(tmp_path, content):
    (tmp_path / "key").write_bytes(content)
    with pytest.raises(Refusal, match="does not hold a key") as refused:
        read_key(tmp_path / "key")
    assert "c0ffee" not in str(refused.value)


@pytest.mark.parametrize(
    ("http", "address"),
    [("gw:80", "gw:80"), ("0.0.0.0:9883", "127.0.0.1:9883"), ("[::]:1", "[::1]:1")],
)
def test_ctl_prints_a_link_that_a_browser_can_open(tmp_path, capsys, http, address):
    make_key(tmp_path / KEY_FILE)
    key = read_key(tmp_path / KEY_FILE)
    assert main(["ctl", "page", "--state-dir", str(tmp_path), "--http", http]) == 0
    assert capsys.readouterr().out == f"http://{address}/page/{page_token(key)}/\n"
    assert page_token(key) not in key.decode()


@pytest.mark.parametrize(("http", "why"), [("off", "http is off"), ("gw:80", "--state-dir")])
def test_ctl_says_why_there_is_no_link(tmp_path, capsys, http, why):
    assert main(["ctl", "page", "--state-dir", str(tmp_path), "--http", http]) == 2
    assert why in capsys.readouterr().err
