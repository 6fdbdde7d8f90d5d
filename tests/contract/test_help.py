"""The `--help` text of every command."""

import re
import subprocess

import pytest
from hearth_satellite.cli import main as satellite_main

from gateway.cli.main import main as hearth_main
from tests.contract.snapshot import assert_matches_snapshot, read_snapshot
from tests.support.daemon_process import HEARTH_EXECUTABLE

SUBCOMMAND = re.compile(r"(?m)^    ([a-z][a-z-]*)(?:  |$)")


@pytest.fixture(autouse=True)
def _fixed_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    monkeypatch.setenv("PYTHON_COLORS", "0")


@pytest.mark.parametrize(("program", "main"), [("hearth", hearth_main), ("hearth-satellite", satellite_main)])
@pytest.mark.integration
def test_help_text_is_unchanged(program, main, capsys):
    def collect_help(*command):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*command, "--help"])
        text = capsys.readouterr().out
        yield f"$ {' '.join([program, *command])} --help\n{text}"
        for name in SUBCOMMAND.findall(text):
            yield from collect_help(*command, name)

    assert_matches_snapshot(f"help_{program}.txt", "\n".join(collect_help()))


@pytest.mark.system
def test_installed_command_prints_the_same_help():
    """The other tests run with every module imported, and this one with none."""
    text = subprocess.check_output([HEARTH_EXECUTABLE, "--help"], text=True)
    assert read_snapshot("help_hearth.txt").startswith(f"$ hearth --help\n{text}\n$ ")
