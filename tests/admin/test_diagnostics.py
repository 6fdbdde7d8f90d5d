"""Each common failure is reported with its remediation."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time

import pytest

from gateway.admin.dispatcher import OperationDispatcher
from gateway.admin.operations import diagnostics
from gateway.app.bootstrap import open_container
from gateway.core.paths import DataPaths
from gateway.core.settings import CloudSettings, ProviderSettings, load_settings
from gateway.deploy.ollama_server import is_reachable
from gateway.store.database import Store
from tests.support import external_processes, fake_servers
from tests.support.daemon_process import CACHE_DIRECTORY, get_free_port, wait_until


def collect_messages(results, state="fail"):
    """Maps each subject to the joined text of its results in `state`."""
    messages = {}
    for result in results:
        if result["state"] == state:
            messages[result["part"]] = (
                f"{messages.get(result['part'], '')} {result['found']} {result['mend']}"
            )
    return messages


def run_doctor(hub):
    process = hub.run("doctor", "--json", check=False)
    results = json.loads(process.stdout)
    assert process.returncode == bool(collect_messages(results))
    return results


@pytest.fixture
def run_checks(create_hub, fake_ollama, monkeypatch):
    """Runs the checks in process for a stopped hub, after `prepare`, whose parameters are injected."""
    checks = diagnostics.find_checks()

    async def run(prepare=None, cache=CACHE_DIRECTORY, verifies_models=False, **changes):
        # The model check reads and loads hundreds of MiB.
        selected = [entry for entry in checks if verifies_models or entry[0].subject != "model"]
        monkeypatch.setattr(diagnostics, "find_checks", lambda: selected)
        cloud = changes.pop("cloud", None)
        paths = DataPaths(create_hub(**{"local": {"url": fake_ollama.url}} | changes).data_directory, cache)
        settings = load_settings(paths.settings_file).model_copy(update={"cloud": cloud})
        async with open_container(paths, settings) as container:
            if prepare:
                await container.call_function(prepare)
            return await (await container.resolve_instance(OperationDispatcher)).call_operation(
                "run_checks", {}
            )

    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    return run


@pytest.mark.system
def test_healthy_daemon_passes_and_cloud_probe_is_in_egress_log(hub, fake_ollama, fake_cloud):
    results = run_doctor(hub)
    assert not collect_messages(results)
    assert {"hub", "port", "broker", "Ollama", "model", "cloud", "clock", "skills"} <= set(
        collect_messages(results, "ok")
    )
    assert hub.run_json("ledger", "-n", "1")[0]["why"] == "a connection test"


@pytest.mark.system
def test_running_daemon_reports_invalid_api_key(hub, fake_ollama, fake_cloud):
    fake_cloud.script = [fake_servers.HttpStatus(401)]
    process = hub.run("doctor", check=False)
    assert process.returncode == 1 and "401. Check the key in $OPENAI_API_KEY" in process.stdout
    assert "sk-test-key" not in process.stdout


@pytest.mark.system
def test_invalid_settings_and_missing_store_key_are_reported(create_hub):
    hub = create_hub()
    (hub.data_directory / "hearth.db").write_bytes(b"a store")
    assert "store.key is missing" in collect_messages(run_doctor(hub))["store"]
    hub.update_settings(server={"prot": 1})
    assert "Did you mean server.port" in collect_messages(run_doctor(hub))["settings"]


@pytest.mark.integration
async def test_port_in_use_is_reported_with_its_process(run_checks):
    with socket.create_server(("127.0.0.1", port := get_free_port())):
        messages = collect_messages(await run_checks(verifies_models=True, server={"tls_port": port}))
    assert (
        set(messages) == {"port"}
        and f"(process {os.getpid()})" in messages["port"]
        and "server.tls_port" in messages["port"]
    )


@pytest.mark.integration
async def test_unreachable_or_wrong_ollama_and_missing_model_are_reported(
    run_checks, fake_ollama, fake_cloud
):
    assert (
        "Start it"
        in collect_messages(await run_checks(local={"url": f"http://127.0.0.1:{get_free_port()}"}))["Ollama"]
    )
    assert "is not Ollama" in collect_messages(await run_checks(local={"url": fake_cloud.url}))["Ollama"]
    assert (
        "lacks llama9"
        in collect_messages(await run_checks(local={"url": fake_ollama.url, "model": "llama9"}))["model"]
    )


@pytest.mark.integration
async def test_missing_model_is_reported(run_checks, tmp_path):
    messages = collect_messages(await run_checks(cache=tmp_path, verifies_models=True))["model"]
    assert "whisper-base has not been downloaded" in messages and "hearth setup" in messages


@pytest.mark.integration
async def test_corrupt_model_without_checksums_is_detected_by_loading(run_checks, tmp_path):
    for name in ("whisper-base/model.bin", "whisper-base/tokenizer.json", "multilingual-minilm/layers.onnx"):
        (path := tmp_path / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"truncated")
    messages = collect_messages(await run_checks(cache=tmp_path, verifies_models=True))["model"]
    assert "whisper-base is corrupt" in messages and "multilingual-minilm is corrupt" in messages


@pytest.mark.integration
async def test_missing_backup_directory_is_reported_when_parent_is_writable(run_checks, tmp_path):
    assert (
        "is missing"
        in collect_messages(await run_checks(backup={"folder": str(tmp_path / "gone")}))["backup"]
    )


@pytest.mark.integration
async def test_missing_key_wrong_path_and_unreachable_provider_are_reported(run_checks, fake_cloud):
    fake_cloud.script = [fake_servers.HttpStatus(401)]
    urls = f"{fake_cloud.url}/v2", f"http://127.0.0.1:{get_free_port()}"
    cloud = CloudSettings(url=fake_cloud.url, fallback=[ProviderSettings(url=url) for url in urls])
    messages = collect_messages(await run_checks(cloud=cloud))["cloud"]
    assert (
        "$OPENAI_API_KEY is not set" in messages
        and "404. Check cloud.model" in messages
        and "did not answer" in messages
    )


@pytest.mark.system
async def test_unreachable_or_misconfigured_external_broker_is_reported(run_checks, tmp_path):
    section = {"enabled": True, "url": f"mqtt://127.0.0.1:{(port := get_free_port())}"}
    assert "Start it, or correct mqtt.url" in collect_messages(await run_checks(mqtt=section))["broker"]
    (config := tmp_path / "mosquitto.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous false\n")
    with external_processes.run_process([external_processes.ensure_executable("mosquitto"), "-c", config]):
        await asyncio.to_thread(wait_until, lambda: asyncio.run(is_reachable(section["url"])))
        assert "mqtt.username" in collect_messages(await run_checks(mqtt=section))["broker"]


@pytest.mark.integration
async def test_backward_clock_jump_is_reported(run_checks):
    async def insert_future_row(store: Store):
        await store.fetch_rows(
            "INSERT INTO audit (at, turn, owner, device, tool, arguments, decision, result, ms)"
            " VALUES (?, '', '', '', '', '', '', '', 0)",
            time.time() + 365 * 86_400,
        )

    assert "timedatectl set-ntp true" in collect_messages(await run_checks(insert_future_row))["clock"]


@pytest.mark.system
def test_full_disk_is_reported(create_hub):
    external_processes.require_or_skip(os.geteuid() == 0, "root, to mount a small disk")
    hub = create_hub()
    hub.env["HEARTH_CACHE"] = str(hub.temp_directory)
    mount = f"mount -t tmpfs -o size=1m tmpfs {hub.temp_directory}"
    script = f"{mount} && exec {sys.executable} -m gateway doctor --json"
    with external_processes.run_process(
        ["unshare", "--mount", "sh", "-c", script], env=hub.env, stdout=subprocess.PIPE
    ) as doctor:
        assert (
            f"1 MiB are free for {hub.temp_directory}" in collect_messages(json.load(doctor.stdout))["disk"]
        )


@pytest.mark.integration
async def test_missing_programs_and_directories_are_reported(run_checks):
    def write_definitions(paths: DataPaths):
        servers = {"gone": {"command": "no-such-program"}, "odd": {"comand": "x"}}
        (paths.root / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        (paths.root / "tools").mkdir()
        (paths.root / "tools/moo.toml").write_text('description = "Moo"\ncommand = ["no-such-cow"]')

    messages = collect_messages(
        await run_checks(
            write_definitions, memory={"folders": ["papers"]}, backup={"folder": "drive/backups"}
        )
    )
    assert "no-such-program is not installed" in messages["MCP"] and "Did you mean command" in messages["MCP"]
    assert (
        "no-such-cow" in messages["skills"]
        and "papers" in messages["knowledge"]
        and "mounted" in messages["backup"]
    )


@pytest.mark.integration
async def test_third_party_devices_are_checked(run_checks):
    async def enroll_devices(dispatcher: OperationDispatcher, store: Store):
        await dispatcher.call_operation("allow_wyoming_host", {"host": "127.0.0.1"})
        device = await dispatcher.call_operation("add_device", {"name": "gadget"})
        await store.fetch_rows("INSERT INTO xiaozhi_devices VALUES (x'00', ?)", device["id"])

    results = await run_checks(enroll_devices)
    assert (
        "server.host" in collect_messages(results)["xiaozhi"]
        and "10321" in collect_messages(results, "ok")["Wyoming"]
    )
