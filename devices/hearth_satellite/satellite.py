"""Connects the state machine to the microphone, the wake word detector and the hub."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from hearth_satellite import system_info
from hearth_satellite.connection import ReconnectingClient
from hearth_satellite.messages import HubChannel, Message
from hearth_satellite.state_machine import AudioOutput, SatelliteStateMachine
from hearth_satellite.wake_word import WakeWordDetector

HELLO_INTERVAL_SECONDS = 60  # reports the battery level, and is the heartbeat over MQTT


class Satellite(SatelliteStateMachine):
    def __init__(
        self,
        connection: ReconnectingClient,
        speaker: AudioOutput,
        emit_event: Callable[[Message], None],
        *,
        use_wake_word: bool,
    ) -> None:
        super().__init__(speaker, emit_event)
        self._connection, self._use_wake_word = connection, use_wake_word
        self._battery: int | None = None

    def on_connected(self, channel: HubChannel) -> None:
        super().on_connected(channel)
        self._send_hello()

    async def run(self, microphone: AsyncIterator[bytes], *coroutines: Coroutine[Any, Any, None]) -> None:
        """Run until one of `coroutines` returns or any task raises."""
        loops = self._report_status(), self._read_microphone(microphone), self._connection.run(self)
        tasks = [asyncio.create_task(coroutine) for coroutine in (*loops, *coroutines)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _read_microphone(self, microphone: AsyncIterator[bytes]) -> None:
        detector = WakeWordDetector()
        async for block in microphone:
            word = self._connection.credentials.hub.wake_word
            self.process_audio(block, self._use_wake_word and detector.detect_word(word, block))

    async def _report_status(self) -> None:
        while True:
            self._battery = await asyncio.to_thread(system_info.read_battery_percent)
            self._send_hello()
            await asyncio.sleep(HELLO_INTERVAL_SECONDS)

    def _send_hello(self) -> None:
        # Always a full `hello`: with an external broker, a restart of the hub is not visible.
        self._send("hello", rate=self._speaker.rate, battery=self._battery, **system_info.get_build_info())
