"""scripts/setup, in a copy of the project, with a stand-in for Python that installs nothing."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]

PYTHON = """#!/bin/sh
case "$*" in
    --version) echo "Python 3.9.2" ;;
    *version_info*) [ "$PROBLEM" != old ] ;;
    *ensurepip*) [ "$PROBLEM" != no-venv ] ;;
    "-m venv"*) mkdir -p .venv/bin && cp "$0" .venv/bin/python && cp "$0" .venv/bin/pip ;;
    "-m pip"*) [ "$PROBLEM" != offline ] ;;
    *) echo "ran $*" ;;
esac
"""


@pytest.fixture
def project(tmp_path):
    copy = tmp_path / "my project"
    shutil.copytree(ROOT / "scripts", copy / "scripts")
    shutil.copy(ROOT / "pyproject.toml", copy)
    (copy / "python").write_text(PYTHON)
    (copy / "python").chmod(0o755)
    return copy


def run(project, script, *arguments, problem=""):
    return subprocess.run(
        [project / "scripts" / script, *arguments],
        cwd=project.parent,
        env=os.environ | {"PYTHON": str(project / "python"), "PROBLEM": problem},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(("script", "module"), [("demo", "iobt_edge demo"), ("test", "pytest")])
def test_a_script_sets_up_and_runs_from_any_folder(project, script, module):
    done = run(project, script, "--help")
    assert f"Installing iobt-edge[{script}]" in done.stderr
    last = done.stdout.splitlines()[-1]
    assert last.startswith(f"ran -m {module} ")
    assert last.endswith(" --help")


@pytest.mark.parametrize("changed", ["pyproject.toml", "scripts/constraints.txt"])
def test_it_installs_again_only_after_a_change(project, changed):
    run(project, "setup")
    assert run(project, "setup").stderr == ""
    (project / changed).write_text("# changed")
    assert "Installing" in run(project, "setup").stderr


def test_a_failed_install_is_tried_again(project):
    assert run(project, "demo", problem="offline").returncode == 1
    assert "Installing" in run(project, "demo").stderr


@pytest.mark.parametrize(
    ("problem", "advice"), [("old", "needs Python 3.11 or newer"), ("no-venv", "python3-venv")]
)
def test_an_unfit_python_gets_advice(project, problem, advice):
    done = run(project, "demo", problem=problem)
    assert (done.returncode, done.stdout) == (1, "")
    assert advice in done.stderr


def test_every_dependency_has_a_pin_that_satisfies_it():
    lines = (ROOT / "scripts/constraints.txt").read_text().splitlines()
    pins = dict(line.split()[0].split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in project["dependencies"], *project["optional-dependencies"].values():
        for needed in map(Requirement, group):
            assert needed.name == project["name"] or pins[needed.name] in needed.specifier
