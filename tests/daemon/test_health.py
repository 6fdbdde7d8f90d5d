"""`hearth doctor` and /healthz report each injected fault. The tests share one hub, and run in order."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest

from gateway.agent.agent import Agent
from gateway.core import model_catalogue
from gateway.deploy import model_checksums
from gateway.pipeline import health
from gateway.store import database
from tests.support.audio_samples import ensure_model
from tests.support.daemon_process import CACHE_DIRECTORY, DaemonProcess, call_operation, wait_until
from tests.support.fake_servers import FakeOllama

pytestmark = pytest.mark.system


def get_failures(hub, results=None):
    results = results or call_operation(hub, "run_checks")
    return {
        result["part"]: f"{result['found']} {result['mend']}"
        for result in results
        if result["state"] == "fail"
    }


def zero_bytes(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(512))


def inject_crashes(crash_file):
    """Runs in the daemon. Every turn crashes while `crash_file` exists."""
    generate_reply = Agent.generate_reply

    def generate_reply_or_crash(*arguments):
        if crash_file.exists():
            raise ZeroDivisionError
        return generate_reply(*arguments)

    Agent.generate_reply = generate_reply_or_crash
    health.PROBE_INTERVAL_SECONDS = 0.1
    database.MAX_VERIFIED_AT_OPEN_BYTES = 0  # as for a large store


@pytest.fixture(scope="module")
def faulty_hub(tmp_path_factory):
    """It starts with a crashing warm-up turn, and has its own copy of the ASR model."""
    directory, llm = tmp_path_factory.mktemp("health"), FakeOllama()
    models = directory / "cache/models"
    shutil.copytree(ensure_model("whisper", "whisper-base"), models / "whisper-base")
    model_checksums.write_checksums(models / "whisper-base")
    (models / model_catalogue.EMBEDDING_MODEL).symlink_to(
        CACHE_DIRECTORY / "models" / model_catalogue.EMBEDDING_MODEL
    )
    (crash_file := directory / "crash").touch()
    hub = DaemonProcess(
        directory,
        warm_up=True,
        prepare=partial(inject_crashes, crash_file),
        env={"HEARTH_CACHE": str(models.parent)},
        local={"url": llm.url},
    )
    hub.crash_file, hub.model_file = crash_file, models / "whisper-base/model.bin"
    hub.speaker = hub.add_device()
    yield hub.start(hub.get_health_status)
    hub.stop()
    llm.close()


def test_crashed_warmup_turn_is_reported_until_it_passes(faulty_hub):
    assert faulty_hub.get_health_status() == 503
    assert "warm-up turn failed" in get_failures(faulty_hub)["turn"]
    faulty_hub.crash_file.unlink()
    wait_until(faulty_hub.is_healthy)
    assert not get_failures(faulty_hub)


def test_turns_that_crash_after_startup_are_reported(faulty_hub):
    faulty_hub.crash_file.touch()
    assert faulty_hub.get_error(faulty_hub.speaker, "What time is it?")["code"] == "internal"
    wait_until(lambda: faulty_hub.get_health_status() == 503)
    faulty_hub.crash_file.unlink()
    wait_until(faulty_hub.is_healthy)


def test_first_backup_is_automatic_and_missing_directory_is_reported(faulty_hub):
    wait_until(lambda: "backed up to" in faulty_hub.log)
    status = call_operation(faulty_hub, "get_backup_status")
    assert status["backups"][0]["verified"] and not status["problem"]
    assert not (status["passphrase_set"] or status["second_disk"]) and len(status["advice"]) == 2
    shutil.rmtree(faulty_hub.data_directory / "backups")
    assert "is missing" in get_failures(faulty_hub)["backup"] and faulty_hub.is_healthy()
    zero_bytes(Path(call_operation(faulty_hub, "create_backup")["file"]), 9000)
    assert "is corrupt" in get_failures(faulty_hub)["backup"]


def test_corrupt_store_is_reported_and_restored(faulty_hub):
    hub = faulty_hub
    assert "tea" in hub.get_reply(hub.speaker, "Add tea to the shopping list")
    backup = call_operation(hub, "create_backup")["file"]
    before = sorted((hub.data_directory / "backups").iterdir())
    zero_bytes(hub.data_directory / "hearth.db", 30 * 4096)
    assert f"restore --replace {backup}" in get_failures(hub)["store"]
    assert hub.get_health_status() == 503
    assert "is corrupt" in hub.get_error(hub.speaker, "Add jam to the shopping list")["message"]
    assert "is corrupt" in hub.run("backup", "now", check=False).stderr
    assert sorted((hub.data_directory / "backups").iterdir()) == before
    hub.stop()

    assert backup in get_failures(hub, json.loads(hub.run("doctor", "--json", check=False).stdout))["store"]
    for _ in ("a zeroed page", "an empty file"):
        process = hub.run("serve", check=False)
        assert process.returncode == 1 and "is corrupt" in process.stderr and backup in process.stderr
        (hub.data_directory / "hearth.db").write_bytes(b"")
    hub.run("backup", "restore", "--replace", backup)


def test_corrupt_model_is_reported_and_text_turns_still_work(faulty_hub):
    hub = faulty_hub
    hub.stop()
    zero_bytes(hub.model_file, 40_000_000)  # among the weights, so it would still load
    hub.start(hub.get_health_status)
    assert hub.get_health_status() == 503
    assert f"{hub.model_file} is corrupt" in get_failures(hub)["model"]
    assert "tea" in hub.get_reply(hub.speaker, "What is on the shopping list?")
