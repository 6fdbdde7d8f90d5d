"""An announcement that is prepended to a reply stays queued until it has been played."""

import asyncio
from dataclasses import replace

import pytest

from gateway.app.bootstrap import open_container
from gateway.core.data_labels import DataLabels
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.fleet import outbox as outboxes
from gateway.fleet.device_registry import Caller, Device
from gateway.fleet.outbox import Announcement, Outbox
from gateway.fleet.person_registry import Person
from gateway.store.database import Store
from tests.support import audio_samples
from tests.support.daemon_process import call_operation, wait_until
from tests.support.voice_clients import WebSocketClient

REMINDER = Announcement(
    "reminder", "Reminder: stretch.", DataLabels("anna", frozenset(["t1"]), local_only=True)
)


@pytest.fixture
async def store(tmp_path, monkeypatch):
    monkeypatch.setattr(outboxes, "DELETE_DELAY_SECONDS", 0)
    async with open_container(DataPaths(tmp_path, tmp_path), Settings()) as container:
        yield await container.resolve_instance(Store)


async def reload_announcements(store):
    return list((await Outbox(store).load()).pending.values())


@pytest.mark.unit
async def test_delivered_announcement_stays_stored_until_grace_period_ends(store):
    await (outbox := Outbox(store)).post(REMINDER)
    outbox.mark_delivered(REMINDER.id)
    assert not outbox.pending and await reload_announcements(store) == [REMINDER]
    await outbox.close()
    assert await reload_announcements(store) == []


@pytest.mark.unit
async def test_post_notifies_only_authorized_devices(store):
    outbox, anna = Outbox(store), Person("anna", "Anna")
    watch, kitchen = (Caller(Device(name, name), person, "en") for name, person in (("w", anna), ("k", None)))
    with (
        outbox.subscribe_device(lambda: watch) as personal_event,
        outbox.subscribe_device(lambda: kitchen) as shared_event,
    ):
        await outbox.post(REMINDER)
        assert (personal_event.is_set(), shared_event.is_set()) == (True, False)
        # Created on device "k" while it belonged to Anna.
        await outbox.post(device_reminder := replace(REMINDER, device="k"))
        assert not shared_event.is_set()
        assert (outbox.list_pending(kitchen), outbox.list_pending(watch)) == ([], [device_reminder])
        await outbox.withdraw_announcement(REMINDER.id)
        assert outbox.list_pending(kitchen) == outbox.list_pending(watch) == []


@pytest.mark.unit
@pytest.mark.parametrize("steps", range(4))
async def test_announcement_reposted_during_deletion_survives_restart(store, steps):
    await (outbox := Outbox(store)).post(REMINDER)
    outbox.mark_delivered(REMINDER.id)
    for _ in range(steps):
        await asyncio.sleep(0)
    await outbox.post(REMINDER)
    await outbox.close()
    assert list(outbox.pending.values()) == await reload_announcements(store) == [REMINDER]


@pytest.mark.integration
def test_unplayed_prepended_announcement_is_redelivered(hub, device):
    def is_reminder_due():
        client.stream_audio(audio_samples.make_silence(0.02))  # avoids the audio idle timeout
        return not any("kite" in entry["text"] for entry in call_operation(hub, "list_reminders"))

    with WebSocketClient(hub, device) as client:
        question = audio_samples.make_utterance("What time is it?")
        client.disable_pacing().start()  # a held button suppresses announcements
        hub.get_reply(device, "Remind me in one second to fly the kite")
        wait_until(is_reminder_due)
        client.stream_audio(question)
        client.stop()
        response = client.receive_response()
        assert "kite" in response.reply and not response.get_messages("announce")
        client.send("played", turn=client.turn, ms=0)
        assert "kite" in client.receive_response(until=["announce"]).last_message["text"]
