"""On a full disk, timers fire once and can be dismissed, reads succeed, and writes are rejected."""

import json
import shutil
import subprocess
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from gateway.core.errors import HearthError
from tests.support import external_processes
from tests.support.daemon_process import wait_until
from tests.support.fake_servers import make_tool_call
from tests.support.shifted_clock import ShiftedClock
from tests.support.voice_clients import MqttClient, WebSocketClient

MOUNT_SMALL_DISK = (
    'mount -t tmpfs -o size=16m small "$0" && cp -a "$HEARTH_HOME"/. "$0" && HEARTH_HOME="$0" exec "$@"'
)
WRITE_ERROR_REPLY = "Sorry, I couldn't save that."


@contextmanager
def reject_writes(features):
    features.store._executor.submit(features.store._db.execute, "PRAGMA query_only = ON").result()
    yield
    features.store._executor.submit(features.store._db.execute, "PRAGMA query_only = OFF").result()


@pytest.mark.unit
async def test_recurring_alarm_fires_once_and_is_saved_after_outage(features):
    await features.send_text("wake me every day at seven")
    with reject_writes(features):
        assert len(await features.advance_clock(until="2027-03-27T07:00", acknowledge=False)) == 1
        assert await features.send_text("turn off the alarm") == "Okay, it's off."
        assert await features.advance_clock(5) == []
        with pytest.raises(HearthError):
            await features.send_text("cancel all alarms")
    await features.advance_clock(1)
    await features.start()
    assert await features.advance_clock(until="2027-03-28T06:59") == []
    assert len(await features.advance_clock(60)) == 1


@pytest.mark.unit
async def test_unacknowledged_reminder_is_saved_after_outage(features):
    await features.send_text("remind me in 5 minutes to stir")
    with reject_writes(features):
        await features.advance_clock(300, acknowledge=False)
    await features.advance_clock(1, acknowledge=False)
    await features.start()
    assert [item.text for item in features.outbox.list_due(features.caller)] == ["Reminder: stir."]
    assert await features.advance_clock(1) == ["Reminder: stir."]
    assert await features.advance_clock(1) == []


@pytest.mark.unit
@pytest.mark.parametrize(("outage_seconds", "should_run"), [(60, True), (900, False)])
async def test_scheduled_action_waits_until_store_is_writable(features, outage_seconds, should_run):
    await features.schedule_add_milk()
    with reject_writes(features):
        assert await features.advance_clock(3600) == []
        assert await features.scheduler.poll_entries() == 1  # no busy loop
        assert len(await features.advance_clock(outage_seconds, acknowledge=False)) == (not should_run)
        assert await features.send_text("what's on the shopping list") == "The shopping list is empty."
    await features.advance_clock(1)
    assert ("milk" in await features.send_text("what's on the shopping list")) == should_run


@pytest.mark.system
def test_daemon_fires_entries_and_serves_reads_on_full_disk(
    create_hub, fake_ollama, fake_cloud, tmp_path, monkeypatch
):
    monkeypatch.setattr(fake_ollama, "model_info", {"capabilities": ["tools"]})
    can_mount = shutil.which("unshare") and not subprocess.run(["unshare", "-m", "true"]).returncode
    external_processes.require_or_skip(can_mount, "root, to make a mount namespace")
    (disk := tmp_path / "disk").mkdir()
    clock = ShiftedClock(tmp_path / "clock")
    hub = create_hub(
        wrapper=["unshare", "-m", "sh", "-c", MOUNT_SMALL_DISK, disk],
        env=clock.env | {"OPENAI_API_KEY": "sk-test-key"},
        local={"url": fake_ollama.url},
        cloud={"url": fake_cloud.url, "model": "scripted"},
        mqtt={"enabled": True},
        privacy={"local_only_topics": ["health"]},  # "choir" may be classified as religion
    )
    ada, ben = hub.add_device("--person", "Ada"), hub.add_device("--person", "Ben")
    filler = Path(f"/proc/{hub.start().process.pid}/root{disk}/filler")
    shutil.copy(filler.with_name("ca.pem"), hub.data_directory)  # for the MQTT client
    tomorrow = (datetime.now() + timedelta(1)).date().isoformat()
    fake_cloud.script = [[make_tool_call("calendar_add", {"title": "Choir", "start": tomorrow})], ["Added."]]
    hub.get_reply(ada, "Ask the cloud to put choir in the calendar")
    for request in (
        "Add tea to the shopping list",
        "Set a timer for 30 minutes",
        "Remind me in 1 hour to stir the soup",
        "Remind me in 9 hours to call home",
    ):
        hub.get_reply(ada, request)
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    # The write-ahead log may have room left for a few transactions.
    wait_until(lambda: hub.get_reply(ben, "Set a timer for 20 days") == WRITE_ERROR_REPLY)

    assert hub.get_reply(ada, "What time is it?").startswith("It's")
    assert hub.get_reply(ada, "现在几点了").startswith("现在")
    assert hub.get_reply(ada, "What's on the shopping list?") == "The shopping list has tea."
    assert "call home" in hub.get_reply(ada, "What reminders do I have?")
    assert hub.get_reply(ada, "Tell me a joke") == "All right."
    fake_ollama.script = [[json.dumps({"name": "calendar_events", "arguments": {"start": tomorrow}})]]
    request_count = len(fake_cloud.requests)
    assert "Choir" in hub.get_reply(ada, "What's on my calendar tomorrow?")
    assert "Choir" in hub.get_reply(ada, "Would a suit be overdressed for what's in my diary tomorrow?")
    assert hub.get_reply(ada, "Add jam to the shopping list") == WRITE_ERROR_REPLY
    assert hub.get_reply(ada, "Cancel the timer") == WRITE_ERROR_REPLY
    assert hub.get_reply(ada, "Remember that the gate squeaks") == WRITE_ERROR_REPLY
    hub.get_reply(ada, "Ask the cloud for a joke")
    assert len(fake_cloud.requests) == request_count
    with MqttClient(hub, ben).disable_pacing() as client:
        assert client.run_text_turn("What time is it?", speak=False, turn="once").reply.startswith("It's")
        client.send("text", text="What time is it?", speak=False, turn="once")
        assert client.receive_response(until=["duplicate"]).last_message["turn"] == "once"

    with WebSocketClient(hub, ada).disable_pacing() as socket:
        clock.set_offsets(1800, 1800)
        assert socket.receive_response().get_messages("announce")[0]["kind"] == "timer"
        assert socket.run_text_turn("Stop the timer", speak=False).reply == "Okay, it's off."
        clock.set_offsets(3600, 3600)
        [reminder] = socket.receive_response().get_messages("announce")
        assert "stir the soup" in reminder["text"]
        socket.send("ack", id=reminder["id"])
        assert socket.is_quiet(2.5)
        assert socket.run_text_turn("What time is it?", speak=False).reply.startswith("It's")
        filler.unlink()
        assert "added rice" in socket.run_text_turn("Add rice to the shopping list", speak=False).reply
    assert hub.get_reply(ada, "What's on the shopping list?") == "The shopping list has tea and rice."
    assert "Traceback" not in hub.log and 'File "' not in hub.log, hub.log
