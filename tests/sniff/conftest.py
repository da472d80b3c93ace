import json

import pytest

from iobt_edge.cli.main import main


@pytest.fixture
def sniff(tmp_path, capsys):
    """Runs the command on these messages, and returns its status, output and errors."""

    def run(messages, *flags):
        path = tmp_path / "messages.jsonl"
        lines = (line if isinstance(line, str) else json.dumps(line) for line in messages)
        path.write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
        return main(["sniff", "--messages", str(path), *map(str, flags)]), *capsys.readouterr()

    return run
