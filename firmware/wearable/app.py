"""Firmware entry point: provisioning, pairing, and then voice turns and updates."""

import asyncio

from slots import read, write

from wearable import status_led
from wearable.async_wait import wait_first, wait_for_release
from wearable.board import Board
from wearable.connection import HubConnection, RevokedError
from wearable.filesystem import HUB_PATH, SETUP_PATH
from wearable.pairing import PairingClient
from wearable.player import ERROR_CHIME, Player
from wearable.updates import UpdateClient
from wearable.voice_client import VoiceClient

PROVISIONING_HOLD_MS = 3000  # holding the button this long at power-on starts provisioning
WATCHDOG_FEED_INTERVAL_MS = 250


def main(settings: dict, slots, feed) -> None:
    """Run the firmware. Called by the boot loader, which reboots when this returns."""
    board = Board(settings)
    led, player = status_led.StatusLed(board), Player(board)
    lifecycle = _run_lifecycle(board, led, player, settings, slots)
    asyncio.run(wait_first(_feed_watchdog(feed), led.run(), player.run(), lifecycle))


async def _feed_watchdog(feed) -> None:
    while True:
        feed()
        await asyncio.sleep_ms(WATCHDOG_FEED_INTERVAL_MS)


async def _run_lifecycle(board, led, player, settings: dict, slots) -> None:
    button_held = board.is_power_on_boot and not await wait_for_release(board, PROVISIONING_HOLD_MS)
    if button_held or not read(SETUP_PATH):
        from wearable.provisioning import Provisioner  # imported lazily to save memory

        await Provisioner(board, led, player, settings).run()
    if not board.is_online():
        network = read(SETUP_PATH)
        board.connect_wifi(network["ssid"], network["password"])
    device_info = {"name": board.name, "hardware": settings["hardware"], "firmware": slots.running["version"]}
    while True:
        if not read(HUB_PATH):
            await PairingClient(board, led, player, device_info).run()
        try:
            return await _run_connected(board, led, player, settings, slots)
        except RevokedError:
            print("revoked")
            player.play_chime(ERROR_CHIME)
            write(HUB_PATH, {})


async def _run_connected(board, led, player, settings: dict, slots) -> None:
    hub, voice = HubConnection(board), VoiceClient(board, led, player)
    updates = UpdateClient(board, settings, slots, hub, voice.is_idle)

    async def serve_socket(socket) -> None:
        print("connected")
        version, hardware = slots.running["version"], settings["hardware"]
        await wait_first(voice.serve_socket(socket, version, hardware), updates.run())

    led.set_pattern(status_led.SEARCHING)
    await wait_first(voice.watch_button(), hub.run(serve_socket))
