"""The systemd unit, as systemd reads it, and the configs that ship with it and with the image."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from iobt_edge.settings import Settings

DEPLOY = Path(__file__).parents[2] / "deploy"
UNIT = DEPLOY / "systemd" / "iobt-edge.service"

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


def analyze(*arguments):
    done = subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def settings(path):
    return Settings.model_validate(tomllib.loads((DEPLOY / path).read_text()))


@needs_systemd
def test_systemd_understands_every_line(tmp_path):
    copy = tmp_path / UNIT.name  # whose program exists here
    copy.write_text(re.sub(r"(?<=ExecStart=)\S+", sys.executable, UNIT.read_text()))
    analyze("verify", "--recursive-errors=no", copy)


@needs_systemd
def test_the_exposure_is_at_most_two_and_a_half():
    analyze("security", "--offline=true", "--threshold=25", UNIT)


def test_the_services_config_keeps_state_where_the_unit_lets_it_write():
    folder = settings("systemd/config.toml").state_dir.relative_to("/var/lib")
    assert f"StateDirectory={folder}" in UNIT.read_text().splitlines()


def test_the_containers_config_names_its_node_and_its_health_check_finds_the_daemon():
    container = settings("docker/config.toml")
    assert "node" in container.model_fields_set
    host, port = container.http.split(":")
    assert f"('{host}', {port})" in (DEPLOY / "docker" / "Dockerfile").read_text()
