"""The admin API on a Unix socket. It has no authentication other than the socket's mode, 0600."""

import asyncio
import base64
import json
from typing import get_args

from aiohttp import web

from gateway.admin.dispatcher import OperationDispatcher
from gateway.core.errors import AdminError, HearthError
from gateway.fleet.device_registry import DeviceRegistry
from gateway.pipeline.events import AudioChunk
from gateway.pipeline.request import Stage, TurnRequest
from gateway.pipeline.turn import Pipeline
from gateway.speech.codecs import OPUS_RATE_HZ, FileEncoder, FileFormat, patch_wav_sizes
from gateway.transports.http.request_context import decode_audio_input
from gateway.transports.json_protocol import serialize_server_message

MAX_REQUEST_BYTES = 256 << 20  # an import, in base 64


class AdminServer:
    def __init__(self, dispatcher: OperationDispatcher, devices: DeviceRegistry) -> None:
        self.pipeline: asyncio.Future[Pipeline] = asyncio.get_running_loop().create_future()
        self._dispatcher, self._devices = dispatcher, devices
        self.app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        self.app.router.add_post("/{name}", self._handle_request)

    async def _handle_request(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["name"]
        arguments = await asyncio.to_thread(json.loads, await request.read())
        try:
            if name == "ask":
                return await self._run_turn(request, **arguments)
            result = await self._dispatcher.call_operation(name, arguments)
            for wait in self._devices.propagation_waiters:
                await wait()
            return web.Response(text=await asyncio.to_thread(json.dumps, result))
        except (AdminError, HearthError) as error:
            return web.Response(text=str(error), status=400)

    async def _run_turn(
        self,
        request: web.Request,
        text: str | None,
        audio: str | None,
        person: str | None,
        out: FileFormat | None,
    ) -> web.StreamResponse:
        """Streams the voice protocol's messages as JSON Lines, followed by the encoded audio file."""
        if out and out not in get_args(FileFormat):
            raise AdminError(f"--out: end the name with one of .{', .'.join(get_args(FileFormat))}.")
        caller = self._devices.get_cli_caller(person)
        end_stage = Stage.TTS if out else Stage.TTS_TEXT
        if audio is None:
            turn_request = TurnRequest(caller, Stage.ROUTE, end_stage, text=text or "", is_streamed=bool(out))
        else:
            audio_input = await decode_audio_input(base64.b64decode(audio))
            turn_request = TurnRequest(caller, Stage.ASR, end_stage, audio_input)
        turn = (await asyncio.shield(self.pipeline)).start_turn(turn_request)
        response, encoder, audio_file = web.StreamResponse(), None, b""
        try:
            await response.prepare(request)
            async for event in turn.stream_events():
                if not isinstance(event, AudioChunk):
                    await response.write(serialize_server_message(turn.id, event).encode() + b"\n")
                elif out:
                    encoder = encoder or FileEncoder(out, event.rate, OPUS_RATE_HZ)
                    audio_file += await asyncio.to_thread(encoder.encode, event.samples)
        finally:
            await turn.cancel()
        if encoder:
            audio_file += encoder.encode(None)
            data = base64.b64encode(patch_wav_sizes(audio_file) if out == "wav" else audio_file).decode()
            await response.write(json.dumps({"type": "file", "data": data}).encode() + b"\n")
        return response
