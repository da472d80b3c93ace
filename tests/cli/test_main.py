import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from iobt_edge.cli.main import COMMANDS


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=60)


def iobt_edge(*arguments):
    return python("-m", "iobt_edge", *arguments)


def test_version_is_the_installed_one():
    assert iobt_edge("--version").stdout == f"iobt-edge {version('iobt-edge')}\n"


def test_help_lists_every_command_without_importing_numba():
    done = python("-X", "importtime", "-m", "iobt_edge", "--help")
    assert done.returncode == 0
    assert all(f"\n    {command} " in done.stdout for command in COMMANDS)
    assert "pydantic" in done.stderr
    assert "numba" not in done.stderr


def test_the_daemons_command_leaves_rich_out_of_memory():
    done = python("-X", "importtime", "-m", "iobt_edge", "run", "--help")
    assert "structlog" in done.stderr
    assert "rich.console" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "required: COMMAND"),
        ("rnu", "invalid choice"),
        ("run --period soon", "--period: period: should be a number"),
        ("run --brokr mqtt://me:hunter2@host", "--brokr mqtt://me:***@host"),
    ],
)
def test_bad_usage_or_config_exits_2_and_names_the_cause(arguments, cause):
    done = iobt_edge(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def run_raising(error):
    return python(
        "-c",
        "from iobt_edge.cli import main, run\n"
        f"def execute(args): raise {error}\n"
        "run.execute = execute\n"
        "raise SystemExit(main.main(['run']))",
    )


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        ("OSError(28, 'disk full', 'out.jsonl')", 1, "iobt-edge: error: out.jsonl: disk full\n"),
        ("ConnectionError('no broker')", 1, "iobt-edge: error: no broker\n"),
        ("BrokenPipeError()", 1, ""),
        ("KeyboardInterrupt()", 130, ""),
    ],
)
def test_an_expected_failure_has_no_traceback(error, status, message):
    done = run_raising(error)
    assert (done.returncode, done.stderr) == (status, message)


def test_a_bug_exits_1_and_is_logged_with_its_traceback():
    done = run_raising("KeyError('oops')")
    assert done.returncode == 1
    assert "KeyError: 'oops'" in json.loads(done.stderr)["exception"]
