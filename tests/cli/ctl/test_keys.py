import stat

from tests.support.requests import Ctl


def test_the_key_is_rotated_and_exported_with_the_configs_state_folder(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text(f'state_dir = "{tmp_path}"')
    monkeypatch.setenv("IOBT_EDGE_CONFIG", str(tmp_path / "config.toml"))
    ctl, copy = Ctl(), tmp_path / "copy"
    assert "--state-dir" in ctl.error("key", "export")
    assert "--state-dir" in ctl.error("key", "rotate", "--state-dir", tmp_path / "none")

    said = ctl.text("key", "rotate") + ctl.text("key", "export", copy)
    key = (tmp_path / "control.key").read_text()
    assert ctl.text("key", "export") == copy.read_text() == key
    assert key.strip() not in said
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert "exists" in ctl.error("key", "export", copy, status=1)
    assert "no --key-file" in ctl.error("--key-file", copy, "key", "rotate")
