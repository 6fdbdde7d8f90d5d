"""The `hearth firmware` commands."""

import json
import os
import pty
import stat
import subprocess
import tty

import pytest

from gateway.cli.main import main
from gateway.fleet.updates import release, wearable_image
from tests.support import external_processes
from tests.support.firmware_simulator import RESET_EXIT_STATUS, UNIX_PORT_DIRECTORY, find_micropython


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys, signing_key):
    """A function that runs a command in a directory with a key pair, and returns its output or error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEARTH_HOME", str(tmp_path / "home"))
    (tmp_path / "firmware.key").write_bytes(release.serialize_private_key(signing_key, None))
    (tmp_path / "firmware.pub").write_bytes(release.serialize_public_key(signing_key.public_key()))

    def run_command(line):
        try:
            main(["firmware", *line.split()])
        except SystemExit as error:
            return str(error.code)
        return capsys.readouterr().out

    return run_command


@pytest.mark.integration
def test_release_workflow_keeps_private_key_off_hub(run_cli, tmp_path):
    fingerprint = json.loads(run_cli("keygen own --json"))["key"]
    assert stat.S_IMODE((tmp_path / "own.key").stat().st_mode) == 0o600
    assert "exists already" in run_cli("keygen own")
    file = json.loads(run_cli("build 1.1 --json"))["file"]
    assert fingerprint in run_cli(f"sign {file} --key own.key")
    assert not (tmp_path / "home").exists()

    assert "hearth firmware trust" in run_cli(f"publish {file}")
    assert "not a public key" in run_cli("trust own.key")
    assert fingerprint in run_cli("trust own.pub")
    assert "1.1" in run_cli(f"publish {file}")
    assert "No such release" in run_cli("rollout 1.2")
    assert "running" in run_cli("rollout")
    assert "the owner halted it" in run_cli("halt")
    assert json.loads(run_cli("status --json"))["keys"] == [fingerprint]
    assert "Releases: none" in run_cli(f"distrust {fingerprint}")


@pytest.mark.integration
def test_encrypted_key_signs_only_with_its_passphrase(run_cli, monkeypatch, tmp_path):
    (tmp_path / "typed").write_text("open sesame\nopen sesame\nwrong\nopen sesame\n")
    with (tmp_path / "typed").open() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        run_cli("keygen locked --passphrase"), run_cli("build 1 --out r")
        assert "passphrase is wrong" in run_cli("sign r --key locked.key")
        run_cli("sign r --key locked.key")
    public = release.parse_public_key((tmp_path / "locked.pub").read_bytes())
    assert release.Release.from_bytes((tmp_path / "r").read_bytes()).is_signed_by(public)


@pytest.mark.integration
def test_build_reports_invalid_arguments(run_cli, tmp_path):
    (tmp_path / "stock.bin").write_bytes(b"\xe9 image")
    assert "--hardware" in run_cli("build 2.5.0 --source stock.bin")
    assert json.loads(run_cli("build 2.5.0 --source stock.bin --hardware box --json"))["kind"] == "image"
    assert "exists already" in run_cli("build 2.5.0 --source stock.bin --hardware box")
    assert "no wearable/app.py" in run_cli("build 1 --source .")
    assert "version: Use only" in run_cli("build 1;2")
    assert "sequence" in run_cli("build 1 --sequence 0")
    assert "not a private key" in run_cli("sign box-2.5.0.release --key firmware.pub")


@pytest.mark.parametrize(
    ("settings", "expected_error"),
    [
        ("[pins]\nled = 4", "mic_sck and led are both GPIO 4"),
        ("[pins]\nbutton = 30", "pins.button: Use GPIO"),
        ("[pins]\nbattery = 14", "pins.battery"),
        ("led = 9", "led: There is no such setting"),
        ("gain = true", "gain"),
        ("[pins", "not valid TOML"),
        ("", "not empty"),
    ],
)
@pytest.mark.integration
def test_flash_rejects_invalid_settings(run_cli, tmp_path, settings, expected_error):
    (tmp_path / "w.toml").write_text(settings)
    assert expected_error in run_cli("flash . --settings w.toml")
    assert not (tmp_path / "main.py").exists()


@pytest.mark.system
def test_board_boots_after_flash_over_serial_port(run_cli, tmp_path, board):
    """Runs the real mpremote against a MicroPython REPL on a pseudo-terminal."""
    (tmp_path / "w.toml").write_text(f"setup_port = {board.setup_port}\n[pins]\nled = 9\n")
    (board.directory / "files" / "b").mkdir(parents=True)  # left by an earlier installation
    (board.directory / "files" / "hub.json").write_text('{"id": "kept"}')
    start = (
        f"import sys; sys.path.insert(0, '.'); import storage; storage.mount_flash({str(board.directory)!r})"
    )
    master_fd, slave_fd = pty.openpty()
    tty.setraw(slave_fd)
    with external_processes.run_process(
        [find_micropython(), "-i", "-c", start], stdin=master_fd, stdout=master_fd, cwd=UNIX_PORT_DIRECTORY
    ) as repl:
        assert "password" in run_cli(f"flash {os.ttyname(slave_fd)} --settings w.toml")
        assert repl.wait(60) == RESET_EXIT_STATUS
    os.close(master_fd), os.close(slave_fd)
    board.power_on().wait_for_output("provisioning")
    assert "Forget the hub" in board.request_page().text


@pytest.mark.system
def test_every_file_compiles_for_esp32(tmp_path):
    for path in wearable_image.FIRMWARE_DIRECTORY.rglob("*.py"):
        command = [find_micropython("mpy-cross"), "-march=xtensawin", "-o", tmp_path / "out.mpy", path]
        subprocess.run(command, check=True)
