import pytest

from iobt_edge.cli.main import main
from iobt_edge.control.keys import KEY_FILE, make_key, read_key
from iobt_edge.control.token import page_token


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
