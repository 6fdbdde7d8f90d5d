"""A daemon migrated from format 1, on an accelerated clock: idle writes, renewal, backup and restore."""

import json
import os
import re
import shutil
import signal
import ssl
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from gateway.cli.main import main
from tests.support import external_processes, fake_servers
from tests.support.daemon_process import DaemonProcess, call_operation, wait_until
from tests.support.data_directories import (
    BADGE,
    PASSPHRASE,
    REVOKED,
    SPEAKER,
    WATCH,
    create_format_1_directory,
)
from tests.support.voice_clients import MqttClient, WebSocketClient

pytestmark = pytest.mark.system

# Periodic tasks by name, and other loops by module.
BACKGROUND_TASKS = {
    "nightly backup",
    "history pruning",
    "document indexing",
    "memory expiry",
    "re-embedding",
    "gateway.store.component",
    "gateway.fleet.certificates",
    "gateway.fleet.presence",
}
WRITE_SYSCALLS = "trace=/^(p?write|fsync|fdatasync|rename|unlink|mkdir|f?truncate|fallocate|utime)"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    external_processes.require_or_skip(shutil.which("strace"), "strace")
    directory, model = tmp_path_factory.mktemp("uptime"), fake_servers.FakeOllama()
    tracing = ["strace", "-f", "--seccomp-bpf", "-y", "-s0", "-e", "signal=none", "-o", directory / "trace"]
    launcher = [sys.executable, "-P", Path(__file__).with_name("accelerated_clock.py")]
    hub = DaemonProcess(
        directory,
        wrapper=[*tracing, "-e", WRITE_SYSCALLS, *launcher],
        mqtt={"enabled": True},
        local={"url": model.url},
        memory={"folders": ["papers"]},
        timezone="Europe/Berlin",
    )
    create_format_1_directory(hub.data_directory)
    (hub.data_directory / "papers").mkdir()
    (hub.data_directory / "papers/boiler.md").write_text("The boiler's pressure should be 1.5 bar.")
    yield hub.start()
    hub.stop()
    model.close()


def assert_serves_household(hub):
    assert "oat milk" in hub.get_reply(SPEAKER, "What is on the shopping list?")
    assert "passport" in hub.get_reply(WATCH, "What reminders do I have?")
    assert hub.http.get("/v1/models", headers=REVOKED.headers).json()["error"]["code"] == "revoked"
    matches = hub.run_json("memory", "search", "Where is the spare key?")["matches"]
    assert matches[0]["text"] == "The spare key is under the blue pot."


def test_format_1_data_is_usable_after_migration(hub, monkeypatch, capsys):
    monkeypatch.setenv("HEARTH_HOME", str(hub.data_directory))
    assert_serves_household(hub)
    assert "feed the cat" in hub.get_reply(BADGE, "What time is it?")
    for command, item in (
        ("calendar list --from 2030-01-31", "Dentist"),
        ("contacts list", "Ingrid Larsen"),
        ("pictures list", "a lighthouse"),
        ("memory export", "xylophone"),
        ("memory review", "Whenever I ask"),
        ("ledger", "cloud.example"),
        ("trace t4e971f62586f", "add_to_list"),
    ):
        main(command.split())  # in process, which saves seven interpreter starts
        assert item in capsys.readouterr().out, command


def get_wait_counts(hub):
    count = hub.log.count("waits {")
    os.kill(hub.get_child_pids()[0], signal.SIGUSR1)
    wait_until(lambda: hub.log.count("waits {") > count)
    return json.loads(re.findall("waits ({.*})", hub.log)[-1])


def collect_written_files(hub, cycle_count):
    """Return the files that the daemon or its broker wrote while each background task ran repeatedly."""
    wait_until(lambda: set(get_wait_counts(hub)) >= BACKGROUND_TASKS)  # a task's first run can be slow
    trace, before = hub.data_directory.parent / "trace", get_wait_counts(hub)
    start, log_offset = len(trace.read_text()), len(hub.log)

    def has_completed_cycles():
        counts = get_wait_counts(hub)
        return all(counts[name] >= before[name] + 5 * cycle_count for name in BACKGROUND_TASKS)

    wait_until(has_completed_cycles)
    names = re.findall(r'(?m)^\d+ +\w+\((?:\d+<|[^"\n]*")(/(?!dev/)[^">]+)', trace.read_text()[start:])
    log_lines = [line for line in hub.log[log_offset:].splitlines() if not line.startswith("waits")]
    return {Path(name).name for name in names if log_lines or name != str(hub.data_directory.parent / "log")}


def test_idle_daemon_writes_no_files(hub):
    wait_until(lambda: "backed up to" in hub.log)
    count = hub.log.count("backed up to")
    hub.run("backup", "setup", input=PASSPHRASE)
    wait_until(lambda: hub.log.count("backed up to") > count)  # unattended, without the passphrase
    # One-off work, such as that left by earlier turns, may fail one attempt. A periodic write fails all.
    assert any(not (written := collect_written_files(hub, 3)) for _ in range(4)), written

    before = len((trace := hub.data_directory.parent / "trace").read_text())
    hub.get_reply(WATCH, "What time is it?")
    assert "hearth.db-wal" in trace.read_text()[before:]  # proves that the trace records writes


def get_served_certificate(hub):
    return x509.load_pem_x509_certificate(ssl.get_server_certificate(("127.0.0.1", hub.tls_port)).encode())


def test_backup_during_turns_restores_on_another_host(hub, create_hub, tmp_path):
    (hub.data_directory / "skills/tea").mkdir(parents=True)
    (hub.data_directory / "skills/tea/SKILL.md").write_text(
        "---\nname: tea\ndescription: Brew tea.\n---\nSteep it.\n"
    )
    call_operation(hub, "configure_backups", passphrase=PASSPHRASE)
    hub.run("backup", "setup", "--folder", tmp_path / "stick")
    wait_until(lambda: f"backed up to {tmp_path}" in hub.log)
    hub.get_reply(SPEAKER, "Add saffron to the shopping list")
    results = []
    backup_thread = threading.Thread(target=lambda: results.append(hub.run_json("backup", "now")))
    backup_thread.start()
    while backup_thread.is_alive():
        assert hub.post_chat(WATCH, "What time is it?")["hearth"]["route"] == "command"
        backup_thread.join(0.06)

    restored = create_hub()
    restored.run("backup", "restore", results[0]["file"], input=PASSPHRASE + "\n")
    assert (restored.data_directory / "hearth.toml").read_text() == (
        hub.data_directory / "hearth.toml"
    ).read_text()
    assert "tea" in restored.run("skill", "list").stdout
    restored.run("key", "rotate")
    restored.update_settings(mqtt={"enabled": True})  # new ports, because both daemons run on this host
    assert_serves_household(restored.start())
    tls_context = ssl.create_default_context(cafile=hub.data_directory / "ca.pem")
    with httpx.Client(verify=tls_context, trust_env=False, headers=WATCH.headers) as client:
        assert client.get(f"https://127.0.0.1:{restored.tls_port}/v1/models").status_code == 200
    for client_class in (WebSocketClient, MqttClient):
        with client_class(restored, SPEAKER) as voice_client:
            assert "saffron" in voice_client.run_text_turn("What is on the shopping list?", speak=False).reply


def test_certificate_is_renewed_before_expiry_without_restart(hub):
    first, ca = (
        get_served_certificate(hub),
        (hub.data_directory / "ca.pem").read_bytes(),
    )
    os.kill(hub.get_child_pids()[0], signal.SIGUSR2)
    wait_until(
        lambda: get_served_certificate(hub).not_valid_after_utc > first.not_valid_after_utc + timedelta(600)
    )
    later = datetime.now(UTC) + timedelta(1000)
    assert first.not_valid_after_utc < later and (hub.data_directory / "ca.pem").read_bytes() == ca
    policy = PolicyBuilder().store(Store([x509.load_pem_x509_certificate(ca)])).time(later)
    policy.build_server_verifier(x509.DNSName("hearth.local")).verify(get_served_certificate(hub), [])


def test_clock_jump_deletes_no_backup(hub):
    def list_backups():
        return {backup["file"] for backup in call_operation(hub, "list_backups")}

    wait_until(lambda: call_operation(hub, "create_backup") and len(list_backups()) >= 4)
    before, count = list_backups(), hub.log.count("backed up to")
    hub.get_reply(SPEAKER, "Add cumin to the shopping list")  # so that a backup is due
    os.kill(hub.get_child_pids()[0], signal.SIGRTMIN)
    wait_until(lambda: hub.log.count("backed up to") > count)
    collect_written_files(hub, 1)
    assert list_backups() > before
    os.kill(hub.get_child_pids()[0], signal.SIGRTMIN)
    collect_written_files(hub, 1)
    assert list_backups() > before
