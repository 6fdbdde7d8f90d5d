"""Wi-Fi provisioning through the board's access point, and the audio self-test."""

import asyncio
import os
import struct

from slots import read, write

from wearable import http_connection, provisioning_page, status_led
from wearable.async_wait import wait_first, wait_for_press, wait_until
from wearable.filesystem import HUB_PATH, SETUP_PATH
from wearable.player import ERROR_CHIME, FRAME_BYTES, SUCCESS_CHIME

WIFI_CONNECT_TIMEOUT_MS = 20_000
IDLE_TIMEOUT_MS = 600_000  # applies only if a network is already configured
MAX_SELF_TEST_FRAMES = 50  # three seconds
MIN_PEAK_AMPLITUDE = 300  # of 32,768; below a whisper at arm's length


class Provisioner:
    def __init__(self, board, led, player, settings: dict) -> None:
        self._board, self._led, self._player, self._settings = board, led, player, settings
        self._networks, self._notice, self._form_fields, self._submitted = [], "", {}, None

    async def run(self) -> None:
        """Serve the form until Wi-Fi is connected, or until `IDLE_TIMEOUT_MS` if it is configured already."""
        self._networks = self._board.scan_networks()
        address = self._board.open_access_point(self._settings["setup_password"])
        server = await asyncio.start_server(self._serve_client, address, self._settings["setup_port"])
        self._led.set_pattern(status_led.PROVISIONING)
        print(f"provisioning: join {self._board.name} and open http://{address}")
        try:
            await wait_first(self._join_network(), self._run_self_test())
        finally:
            server.close()
            self._board.close_access_point()

    async def _join_network(self) -> None:
        while await wait_until(lambda: self._submitted, IDLE_TIMEOUT_MS if read(SETUP_PATH) else None):
            config = self._submitted
            self._board.connect_wifi(config["ssid"], config["password"])
            if await wait_until(self._board.is_online, WIFI_CONNECT_TIMEOUT_MS):
                config["nonce"] = os.urandom(32).hex()
                should_unpair = config.pop("forget")
                write(SETUP_PATH, config)
                if should_unpair:
                    write(HUB_PATH, {})
                self._player.play_chime(SUCCESS_CHIME)
                return
            self._board.disconnect_wifi()
            self._player.play_chime(ERROR_CHIME)
            self._notice = f"It could not join {config['ssid']}. Check the password, and that it is 2.4 GHz."
            self._submitted = None

    async def _run_self_test(self) -> None:
        """Record while the button is pressed, then play the recording back."""
        while True:
            await wait_for_press(self._board)
            self._player.stop()
            self._led.set_pattern(status_led.ON)
            frames, microphone = [], self._board.open_microphone()
            try:
                while self._board.is_button_pressed() and len(frames) < MAX_SELF_TEST_FRAMES:
                    frames.append(await microphone.read(FRAME_BYTES))
            finally:
                microphone.close()
            self._led.set_pattern(status_led.PROVISIONING)
            peak = 0
            while frames:
                samples = struct.unpack(f"<{FRAME_BYTES // 2}h", frames[0])
                peak = max(peak, (max(samples) - min(samples)) // 2)  # ignores a DC offset
                await self._player.add(frames.pop(0))
            self._player.play_chime(SUCCESS_CHIME if peak >= MIN_PEAK_AMPLITUDE else ERROR_CHIME)
            hint = "" if peak >= MIN_PEAK_AMPLITUDE else " Speak up, or check its wiring."
            self._notice = f"Self-test: the microphone peaked at {peak * 100 // 32767}%.{hint}"
            print(self._notice)

    async def _serve_client(self, stream, _) -> None:
        async with http_connection.HttpConnection(stream) as connection:
            try:
                await http_connection.with_timeout(self._handle_request(connection))
            except Exception as error:
                print("a provisioning request failed:", repr(error))

    async def _handle_request(self, connection) -> None:
        start_line, length = await connection.read_head()
        status, config = "200 OK", None
        if start_line[0] == "POST" and not self._submitted:
            try:
                self._form_fields = provisioning_page.parse_form(await connection.read_body(length))
                config, self._notice = provisioning_page.validate_form(self._form_fields), ""
            except ValueError as error:
                status, self._notice = "400 Bad Request", str(error) or "The form could not be read."
        if config or self._submitted:
            page = provisioning_page.render_joining_page()
        else:
            is_paired = bool(read(HUB_PATH))
            page = provisioning_page.render_form(self._networks, self._form_fields, self._notice, is_paired)
        head = f"HTTP/1.1 {status}\r\nContent-Type: text/html; charset=utf-8\r\nCache-Control: no-store\r\n"
        await connection.write(
            f"{head}Connection: close\r\nContent-Length: {len(page)}\r\n\r\n".encode() + page
        )
        self._submitted = self._submitted or config  # after the response: joining may change the AP's channel
