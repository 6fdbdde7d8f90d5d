"""Announcements and invitations follow a person's id across device reassignment and renaming."""

import secrets

import pytest

from gateway.console.repository import LoginRepository
from gateway.core.data_labels import DataLabels
from gateway.core.errors import AdminError
from gateway.fleet import pairing_codes
from gateway.fleet.outbox import Announcement
from tests.support.daemon_process import call_operation, wait_until
from tests.support.esphome_simulator import EnrolledEsphomeSimulator
from tests.support.pairing_client import PairingClient
from tests.support.voice_clients import WebSocketClient


async def reassign_device(features, caller, person):
    devices = features.devices
    device = await devices.update_device(caller.device.id, person=person and person.id)
    features.outbox.update_devices([devices.get_caller(item) for item in devices.active_devices])
    return devices.get_caller(device)


def get_due_texts(features, caller):
    return [item.text for item in features.outbox.list_due(caller)]


@pytest.mark.unit
@pytest.mark.parametrize("new_person", ["Tim", None])
async def test_reassigned_device_does_not_deliver_previous_persons_announcements(features, new_person):
    watch, phone = await features.add_caller("Ben"), await features.add_caller("Ben", language="zh")
    await features.send_text("remind me in 5 minutes to call the clinic", watch)
    for kind in ("job", "approval"):
        await features.outbox.post(Announcement(kind, kind, DataLabels(watch.owner_id), watch.device.id))
    watch = await reassign_device(
        features, watch, new_person and await features.devices.people.add_person(new_person)
    )
    with features.outbox.subscribe_device(lambda: watch):
        await features.advance_clock(300, acknowledge=False)
        assert get_due_texts(features, watch) == []
        for announcement_id in list(features.outbox.pending):
            await features.outbox.acknowledge_announcement(watch, announcement_id)
        assert get_due_texts(features, phone) == ["job", "approval", "提醒你：call the clinic。"]


@pytest.mark.unit
async def test_household_reminder_is_delivered_after_its_device_becomes_personal(features):
    kitchen, child, guest = (
        await features.add_caller(),
        await features.add_caller("Mia", "child"),
        await features.add_caller("Gus", "guest"),
    )
    await features.send_text("remind me in 5 minutes to take the bins out", kitchen)
    kitchen = await reassign_device(features, kitchen, child.person)
    await features.advance_clock(300, acknowledge=False)
    expected = ["Reminder: take the bins out."]
    assert get_due_texts(features, kitchen) == get_due_texts(features, features.caller) == expected
    assert get_due_texts(features, child) == get_due_texts(features, guest) == []
    hall = await reassign_device(features, await features.add_caller(), None)
    assert (get_due_texts(features, hall), get_due_texts(features, features.caller)) == (expected, [])


@pytest.mark.unit
async def test_scheduled_action_runs_as_its_creator(features):
    await features.schedule_add_milk()
    await reassign_device(features, features.caller, await features.devices.people.add_person("Gus", "guest"))
    assert await features.advance_clock(3600) == []
    [[owner]] = await features.store.fetch_rows("SELECT owner FROM audit WHERE decision = 'scheduled'")
    assert owner == features.caller.owner_id


@pytest.mark.unit
async def test_console_invitation_for_unknown_person_is_rejected(features):
    login = LoginRepository(features.store)
    assert await login.get_link("join", await login.create_link("join", "phone", features.caller.owner_id))
    for person in ("p0123456789", "Maya"):
        with pytest.raises(AdminError, match="expired"):
            await login.get_link("join", await login.create_link("join", "phone", person))


@pytest.mark.integration
def test_open_connection_follows_device_reassignment(hub, fake_ollama):
    ben, tim = (f"{name} {secrets.token_hex(3)}" for name in ("Ben", "Tim"))
    watch, phone, tims_phone = (hub.add_device("--person", name) for name in (ben, ben, tim))
    hub.get_reply(tims_phone, "Remind me in one second to feed the rabbit")
    with WebSocketClient(hub, watch).disable_pacing() as socket:
        socket.run_text_turn("Remind me in one second to collect the test results", speak=False)
        [unacknowledged] = socket.receive_response().get_messages("announce")
        assert "test results" in unacknowledged["text"]
        call_operation(hub, "update_device", name=watch.id, person=tim)
        [announcement] = socket.receive_response().get_messages("announce")
        assert "feed the rabbit" in announcement["text"]
        socket.send("ack", id=announcement["id"])
        assert socket.run_text_turn("What time is it?", speak=False).reply.startswith("It's")
    with WebSocketClient(hub, watch).disable_pacing() as socket:
        assert socket.is_quiet()
    assert "test results" in hub.get_reply(phone, "What time is it?")


@pytest.mark.integration
def test_reassigned_esphome_device_drops_previous_persons_timer(hub, device):
    with EnrolledEsphomeSimulator(hub, device, "old") as voice:
        voice.fetches = False
        voice.run_text_turn("Set a timer for ten minutes.")
        wait_until(lambda: voice.timers)
        call_operation(hub, "update_device", name=voice.id, person=f"Tim {secrets.token_hex(3)}")
        assert wait_until(lambda: voice.timers[1:])[0][0] == "CANCELLED"
    assert "I cancelled" in hub.get_reply(device, "Cancel the timer")


@pytest.mark.integration
@pytest.mark.usefixtures("pairing_open")
@pytest.mark.parametrize("change", ["rename", "remove"])
def test_pairing_invitation_survives_rename_but_not_removal(hub, change):
    name = f"Mia {secrets.token_hex(3)}"
    call_operation(hub, "add_person", name=name, role="child")
    code = call_operation(hub, "create_pairing_invitation", name=f"tablet of {name}", person=name)["code"]
    if change == "rename":
        call_operation(hub, "rename_person", name=name, new_name=f"New {name}")
    else:
        call_operation(hub, "remove_person", name=name)
    people = call_operation(hub, "list_people")
    secret = code.replace("-", "")[-2 * pairing_codes.SECRET_BYTES :]
    answer = PairingClient(hub).post(
        "redeem", secret=secret, nonce=secrets.token_hex(pairing_codes.NONCE_BYTES)
    )
    assert "token" in answer if change == "rename" else answer == "bad_code"
    assert call_operation(hub, "list_people") == people
    persons = [
        item["person"] for item in call_operation(hub, "list_devices") if item["name"] == f"tablet of {name}"
    ]
    assert persons == ([f"New {name}"] if change == "rename" else [])
