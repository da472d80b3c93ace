"""The `iobt-edge` command: runs a subcommand, and maps its outcome to an exit status."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

import structlog

import iobt_edge
from iobt_edge.cli.config import hide_passwords
from iobt_edge.cli.logs import configure_logging
from iobt_edge.protocol import Refusal

PROGRAM = "iobt-edge"
# Modules with `add_arguments` and `execute`.
COMMANDS = (
    *("run", "check", "ctl", "state", "sniff"),
    *("replay", "audit", "select", "compare", "report", "publish", "demo"),
)

FAILED = 1
REFUSED = 2
INTERRUPTED = 128 + signal.SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    # Set before NumPy loads. The matrices are small, and idle BLAS threads would burn CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    argv = sys.argv[1:] if argv is None else argv
    try:
        args = _parser(argv).parse_args(argv)
        configure_logging()
        args.execute(args)
        sys.stdout.flush()
    except Refusal as refusal:
        _print_error(str(refusal))
        return REFUSED
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Keep Python's flush at exit from failing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        _print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        structlog.get_logger().exception("stopped by an unexpected error")
        return FAILED
    return 0


class _PasswordHidingParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(hide_passwords(message))  # argparse echoes unknown arguments


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = _PasswordHidingParser(prog=PROGRAM, description=iobt_edge.__doc__)
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {version(PROGRAM)}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # Import only the chosen command, to save memory and start-up time.
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:
        module = import_module(f"iobt_edge.cli.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    return parser


def _print_error(message: str) -> None:
    print(f"{PROGRAM}: error: {message}", file=sys.stderr)
