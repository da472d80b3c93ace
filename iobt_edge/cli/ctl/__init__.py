"""Inspect and command a running daemon, through its broker."""

import argparse
import asyncio
import json
import sys
import time
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any, get_args

from pydantic.fields import FieldInfo

from iobt_edge.cli.config import BROKER_FLAGS, add_settings, load_needed_settings
from iobt_edge.cli.ctl.client import TIMEOUT, NodeClient, RequestDeclined
from iobt_edge.cli.ctl.keys import KEY_SETTINGS, export_key, find_key, rotate_key
from iobt_edge.cli.ctl.nodes import list_nodes
from iobt_edge.cli.ctl.render import readable
from iobt_edge.cli.read_options import FORMATS, add_read_options, read_options
from iobt_edge.control.keys import page_link
from iobt_edge.control.schema import AS_TIME, COMMANDS, IMPORT, IMPORT_STEPS, Command, LimitsArgs
from iobt_edge.control.times import read_age, read_duration, read_time
from iobt_edge.mqtt.connection import Broker
from iobt_edge.protocol import Refusal, printable
from iobt_edge.settings import Settings, http_address

# Causes for which the same command may succeed later. Any other is a mistake in the input.
TEMPORARY_CAUSES = ("busy", "expired", "unknown_nonce", "not_saved", "internal_error")
METAVARS = dict.fromkeys(LimitsArgs.model_fields, "N")
METAVARS |= {"for": "DURATION", "label_id": "ID", "task": "NAME"}
NEEDED = (*BROKER_FLAGS, *KEY_SETTINGS)  # the settings in which a mistake stops a command
LONG_TIMEOUT = 300.0  # seconds for a step of an import, or a label of hours, on a slow card


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_common(parser)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (each for each in COMMANDS.values() if each not in IMPORT_STEPS):
        subparser = _add_command(commands, command.name, command.help, _request)
        subparser.set_defaults(command=command)
        for name, field in command.fields.items():
            _add_field(subparser, name, field)
    _add_import_arguments(_add_command(commands, IMPORT.name, IMPORT.help, _import))
    _add_command(commands, "nodes", "List every node on the broker", _list_nodes)
    page = _add_command(commands, "page", "Print the link to the live page", _print_link)
    page.add_argument("--http", metavar="HOST:PORT", help="where it is served, as for `run`")
    key = _add_command(commands, "key", "Export or rotate the key, on the gateway itself", None)
    actions = key.add_subparsers(title="actions", metavar="ACTION", required=True)
    export = _add_command(actions, "export", "Print the key, or save it for --key-file", export_key)
    export.add_argument("file", nargs="?", type=Path, default=None, help="a new, private file")
    _add_command(actions, "rotate", "Replace the key; the old one stops working", rotate_key)


def execute(args: argparse.Namespace) -> None:
    args.action(args)


def _add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print the result as JSON")
    add("--key-file", type=Path, metavar="FILE", help="the key (default: the state folder's)")
    timeout = f"how long to wait for an answer (default: {TIMEOUT:g})"
    add("--timeout", type=lambda text: _parse(read_duration, text), metavar="SECONDS", help=timeout)
    add_settings(parser, *BROKER_FLAGS, *KEY_SETTINGS)


def _add_command(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    summary: str,
    action: Callable[[argparse.Namespace], None] | None,
) -> argparse.ArgumentParser:
    # Suppressing defaults keeps the subcommand from resetting flags that were given before it.
    parser = commands.add_parser(
        name, help=summary, description=summary, argument_default=argparse.SUPPRESS
    )
    parser.set_defaults(action=action)
    _add_common(parser)
    return parser


def _add_import_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help=f"{FORMATS}, or a backup")
    rename = "a sensor, or SENSOR.CHANNEL, that the file calls OLD is NEW here; may be repeated"
    add("--rename", action="append", default=[], metavar="OLD=NEW", help=rename)
    add("--label", default=None, metavar="COLUMN", help="the label column (default: label)")
    add("--task", default=None, metavar="NAME", help="teach only this task")
    add_read_options(parser)


def _add_field(parser: argparse.ArgumentParser, key: str, field: FieldInfo) -> None:
    flag = "--" + key.replace("_", "-")
    options: dict[str, Any] = {"help": field.description}
    if field.annotation is bool:
        parser.add_argument(flag, action="store_true", **options)
        return
    options |= {"type": _reader(field), "metavar": METAVARS.get(key, key.upper())}
    if field.is_required() and key != "task":  # --task is a flag in every command
        parser.add_argument(key, **options)
    else:
        parser.add_argument(flag, required=field.is_required(), **options)


def _reader(field: FieldInfo) -> Callable[[str], object]:
    """A function that converts command-line text to the argument's JSON value."""
    kinds = get_args(field.annotation) or (field.annotation,)

    def read(text: str) -> object:
        if text.lower() == "null" and type(None) in kinds:
            return None
        if AS_TIME in field.metadata:
            return _parse(_time, text)
        if field.metadata or not {int, float} & set(kinds):  # the command's schema parses it
            return text
        try:
            return int(text) if int in kinds else float(text)
        except ValueError:
            number = "a whole number" if int in kinds else "a number"
            raise argparse.ArgumentTypeError(f"{text!r} should be {number}, or null") from None

    return read


def _time(text: str) -> str | float:
    """Parse a date in the local zone. Pass an age on as text, for the gateway to resolve."""
    return text if read_age(text) is not None else read_time(text, time.time())


def _parse(parser: Callable[[str], object], text: str) -> object:
    """Call `parser`, and make argparse show the reason if it fails."""
    try:
        return parser(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} {error}") from None


def _request(args: argparse.Namespace) -> None:
    command: Command = args.command
    # They are taken out of `args`, where one such as --kind would also be read as a setting.
    arguments = {key: vars(args).pop(key) for key in command.fields if key in args}
    command.validate(arguments)
    timeout = LONG_TIMEOUT if command.name == "label" and "start" in arguments else TIMEOUT
    settings = load_needed_settings(args, NEEDED)
    result = _run(args, settings, command, lambda client: client.ask(command, arguments), timeout)
    _show(result, args.json)


def _import(args: argparse.Namespace) -> None:
    from iobt_edge.cli.ctl import import_files, importing  # no other command needs NumPy
    from iobt_edge.cli.recordings import print_lines

    settings = load_needed_settings(args, [*NEEDED, "tasks", "alarms", "home_assistant"])
    file = import_files.open_file(args.file, args.label, args.rename, read_options(args, settings))
    if file.recording:
        print_lines(file.recording.summary.lines(), sys.stderr if args.json else sys.stdout)
    result = _run(args, settings, IMPORT, partial(importing.send, file, args.task), LONG_TIMEOUT)
    print(json.dumps(result) if args.json else "\n".join(map(printable, importing.summary(result))))


def _run(
    args: argparse.Namespace,
    settings: Settings,
    command: Command,
    talk: Callable[[NodeClient], Coroutine[Any, Any, Any]],
    timeout_if_online: float = TIMEOUT,
) -> Any:
    """Talk to the node, and turn its refusal into an error with the right exit status."""
    broker = Broker.of(settings)
    key, why_no_key = find_key(args.key_file, settings)
    client = NodeClient(broker, settings.node, key, args.timeout, timeout_if_online)
    try:
        return asyncio.run(talk(client))
    except RequestDeclined as declined:
        message = printable(str(declined))
        if declined.cause in TEMPORARY_CAUSES:
            raise OSError(message) from None
        if declined.cause == "unsigned" and why_no_key:
            message = f"{command.name} must be signed, but {why_no_key}"
        raise Refusal(declined.cause, message) from None


def _list_nodes(args: argparse.Namespace) -> None:
    broker = Broker.of(load_needed_settings(args, BROKER_FLAGS))
    states = asyncio.run(list_nodes(broker, args.timeout or TIMEOUT))
    _show([{"node": node, "state": states[node]} for node in sorted(states)], args.json)


def _print_link(args: argparse.Namespace) -> None:
    settings = load_needed_settings(args, ["http", *KEY_SETTINGS])
    if not (address := http_address(settings.http)):
        raise Refusal("bad_config", "there is no page while the setting http is off")
    key, why_no_key = find_key(args.key_file, settings)
    if key is None:
        raise Refusal("no_key", f"the link is made from the daemon's key, but {why_no_key}")
    link = page_link(*address, key)
    print(json.dumps({"link": link}) if args.json else link)


def _show(result: object, as_json: bool) -> None:
    print(json.dumps(result) if as_json else readable(result))
