"""Push-to-talk turns and announcement playback. A button press interrupts playback."""

import asyncio
import time

from wearable import status_led
from wearable.async_wait import get_elapsed_ms, wait_first, wait_for_press
from wearable.board import SAMPLE_RATE_HZ
from wearable.player import BUFFER_MS, ERROR_CHIME, FRAME_BYTES

MIN_PRESS_MS = 250  # a shorter press only stops playback
TAIL_FRAMES = 2  # users release the button during the last syllable
STATUS_INTERVAL_SECONDS = 60
BUTTON_ACK_KINDS = ("alarm", "timer", "reminder")  # redelivered until a button press acknowledges them
DISCHARGE_CURVE = ((3300, 0), (3600, 10), (3750, 30), (3850, 55), (4000, 80), (4200, 100))  # LiPo mV, %


def estimate_battery_percent(millivolts: int | None) -> int | None:
    if millivolts is None:
        return None
    for index in range(1, len(DISCHARGE_CURVE)):
        (low_mv, low_percent), (high_mv, high_percent) = DISCHARGE_CURVE[index - 1], DISCHARGE_CURVE[index]
        if millivolts < high_mv:
            increase = (high_percent - low_percent) * (millivolts - low_mv) // (high_mv - low_mv)
            return max(0, low_percent + increase)
    return 100


class VoiceClient:
    def __init__(self, board, led, player) -> None:
        self._board, self._led, self._player = board, led, player
        self._socket = None
        self._turn_count = 0
        self._turn = None  # the active turn number or announcement id
        self._receiving_audio = False  # False while incoming audio belongs to a cancelled turn
        self._recording = False
        self._unacknowledged = []  # ids of announcements that need a button press

    def is_idle(self) -> bool:
        return self._turn is None and not (self._recording or self._player.is_busy)

    async def serve_socket(self, socket, version: str, hardware: str) -> None:
        """Handle `socket` until the connection fails."""
        audio_format = {"codecs": ["pcm16"], "rate": SAMPLE_RATE_HZ, "buffer_ms": BUFFER_MS}
        socket.send_message("hello", firmware=version, hardware=hardware, **audio_format)
        self._socket = socket
        self._update_led()
        try:
            socket_loops = socket.run_send_loop(), socket.run_keepalive_loop()
            await wait_first(self._receive_messages(socket), self._report_battery(socket), *socket_loops)
        finally:
            if self._turn is not None:
                self._player.stop()
                self._player.play_chime(ERROR_CHIME)
            self._socket, self._turn, self._receiving_audio, self._unacknowledged = None, None, False, []
            self._update_led()

    async def watch_button(self) -> None:
        while True:
            await wait_for_press(self._board)
            socket, interrupting = self._socket, not self.is_idle()
            self._player.stop()
            if not socket:
                self._player.play_chime(ERROR_CHIME)
                continue
            if interrupting:
                socket.send_message("cancel")  # also after `done`, so that the hub truncates the history
            while self._unacknowledged:
                socket.send_message("ack", id=self._unacknowledged.pop())
            await self._record_turn(socket)

    async def _record_turn(self, socket) -> None:
        self._turn_count += 1
        self._turn = turn = self._turn_count
        self._receiving_audio, self._recording, started_at = False, True, time.ticks_ms()
        self._update_led()
        socket.send_message("start", mode="push", codec="pcm16", rate=SAMPLE_RATE_HZ, turn=turn)
        microphone = self._board.open_microphone()
        try:
            while self._board.is_button_pressed() and self._turn == turn and not self._receiving_audio:
                socket.send(await microphone.read(FRAME_BYTES))
            if get_elapsed_ms(started_at) < MIN_PRESS_MS and self._turn == turn and not self._receiving_audio:
                self._turn = None
                socket.send_message("cancel", turn=turn)
                return
            for _ in range(TAIL_FRAMES):
                socket.send(await microphone.read(FRAME_BYTES))
            socket.send_message("stop", turn=turn)
        finally:
            microphone.close()
            self._recording = False
            self._update_led()

    async def _receive_messages(self, socket) -> None:
        while True:
            message = await socket.receive_message()
            if isinstance(message, dict):
                self._handle_message(socket, message)
                self._update_led()
            elif self._receiving_audio:
                await self._player.add(message)

    def _handle_message(self, socket, message: dict) -> None:
        message_type = message.get("type")
        if message_type == "announce" and self._turn is None:  # otherwise our `start` will cancel it
            self._turn = message["id"]
            if message["kind"] in BUTTON_ACK_KINDS and self._turn not in self._unacknowledged:
                self._unacknowledged.append(self._turn)
            print("announcement", self._turn)
        elif self._turn is None or message.get("turn") != self._turn:
            return
        elif message_type == "audio":
            self._receiving_audio = True
        elif message_type in ("done", "error"):
            turn, had_audio = self._turn, self._receiving_audio
            self._turn, self._receiving_audio = None, False
            print("turn", turn, message.get("code", "done"))
            if not had_audio and message_type == "error":
                self._player.play_chime(ERROR_CHIME)
            elif message_type == "done" and isinstance(turn, str) and turn not in self._unacknowledged:
                self._player.end_stream(lambda: socket.send_message("ack", id=turn))
            elif had_audio:
                self._player.end_stream()

    async def _report_battery(self, socket) -> None:
        while (battery := estimate_battery_percent(self._board.read_battery_millivolts())) is not None:
            socket.send_message("status", battery=battery)
            await asyncio.sleep(STATUS_INTERVAL_SECONDS)
        await asyncio.Event().wait()  # no battery: wait forever

    def _update_led(self) -> None:
        if not self._socket:
            self._led.set_pattern(status_led.SEARCHING)
        elif self._recording:
            self._led.set_pattern(status_led.ON)
        elif self._unacknowledged:
            self._led.set_pattern(status_led.AWAITING_PRESS)
        else:
            is_waiting = self._turn is not None and not self._receiving_audio
            self._led.set_pattern(status_led.PROCESSING if is_waiting else status_led.OFF)
