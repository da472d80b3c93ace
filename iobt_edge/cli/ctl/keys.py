"""Finding, exporting and rotating the signing key. These use only its file, and need no broker."""

import argparse
import os
from pathlib import Path

from iobt_edge.cli.config import load_needed_settings
from iobt_edge.control.keys import KEY_FILE, KEY_PATTERN, make_key, read_key
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.store.schema import state_folder

KEY_SETTINGS = ("node", "state_dir")  # those that say where the key is
ADVICE = "Run this as root or the daemon's user, with the daemon's --config or --state-dir"


def find_key(given: Path | None, settings: Settings) -> tuple[bytes | None, str | None]:
    """The key, or None and the reason. Many requests need none, but a `given` file must exist."""
    if given and KEY_PATTERN.fullmatch(str(given)):
        raise Refusal("no_key", "--key-file takes the name of a file, not the key itself")
    if given:
        return read_key(given), None
    try:
        return read_key(state_folder(settings) / KEY_FILE), None
    except Refusal as refusal:
        return None, f"{refusal}. {ADVICE}; on another machine, give --key-file"


def export_key(args: argparse.Namespace) -> None:
    try:
        key = read_key(path := _daemon_key_file(args)).decode()
    except Refusal as refusal:
        raise Refusal(refusal.cause, f"{refusal}. {ADVICE}") from None
    if args.file is None:
        print(key)
        return
    with open(args.file, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        print(key, file=file)
    print(f"Saved the key from {path} as {args.file}")


def rotate_key(args: argparse.Namespace) -> None:
    path = _daemon_key_file(args)
    try:
        make_key(path)
    except (FileNotFoundError, PermissionError) as error:
        raise Refusal("no_key", f"cannot write {path}: {error.strerror}. {ADVICE}") from None
    print(f"Made a new key in {path}. The daemon uses it from now on; export it to other machines")


def _daemon_key_file(args: argparse.Namespace) -> Path:
    if args.key_file:
        raise Refusal("bad_usage", "`key` works on the daemon's own key, and takes no --key-file")
    return state_folder(load_needed_settings(args, KEY_SETTINGS)) / KEY_FILE
