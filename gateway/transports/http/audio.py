"""OpenAI-compatible transcription and speech endpoints, and `/v1/turn` for push-to-talk devices."""

import asyncio
import re
from collections.abc import Container
from dataclasses import replace
from typing import Annotated, Literal
from urllib.parse import quote

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError
from pydantic import BaseModel, BeforeValidator, Field

from gateway.core.audio_format import SampleRate
from gateway.core.clock import Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.json_parsing import check_size, validate_model
from gateway.core.resources import LanguageCode
from gateway.fleet.device_registry import Caller
from gateway.locales import LANGUAGES
from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.events import AudioChunk, ReplyChunk, Transcript, TurnFailed
from gateway.pipeline.request import Stage, TurnRequest
from gateway.pipeline.segments import SegmentTranscriber
from gateway.pipeline.turn import Pipeline
from gateway.pipeline.turn_lifecycle import Turn
from gateway.speech import codecs
from gateway.speech.codecs import OPUS_RATE_HZ, SAMPLE_RATE_HZ, FileEncoder, FileFormat
from gateway.transports.http import request_context, subtitles
from gateway.transports.http.request_context import ERROR_HEADER, DeviceRequest, decode_audio_input, read_body
from gateway.transports.tasks import open_turn, run_asr_turn

MAX_UPLOAD_BYTES = 25 << 20  # OpenAI's limit
MAX_SPEECH_CHARS = 4096  # OpenAI's limit
MAX_TRANSCRIPTION_SECONDS = 600
MAX_FORM_FIELDS = 32
MAX_HEADER_CHARS = 300  # of the transcript; embedded clients have small header buffers
# `/v1/turn` returns these as HTTP errors. Any other failure returns its spoken message as audio.
CLIENT_ERROR_CODES = (
    ErrorCode.BAD_AUDIO, ErrorCode.AUDIO_TOO_LONG, ErrorCode.AUDIO_STALLED,
    ErrorCode.TOO_LARGE, ErrorCode.BAD_REQUEST,
)  # fmt: skip


class TranscriptionRequest(BaseModel):
    language: Annotated[LanguageCode | None, BeforeValidator(lambda tag: tag[:2].lower() or None)] = None
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"


class SpeechRequest(BaseModel):
    input: Annotated[str, Field(pattern=r"\S", max_length=MAX_SPEECH_CHARS)]
    response_format: FileFormat = "mp3"
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    stream_format: Literal["audio"] = "audio"


class TurnOptions(BaseModel):
    format: FileFormat = "wav"
    rate: SampleRate = SAMPLE_RATE_HZ  # of raw PCM in both directions, and of a WAV or FLAC reply


class AudioApi:
    def __init__(self, pipeline: Pipeline, transcriber: SegmentTranscriber, clock: Clock) -> None:
        self._pipeline, self._transcriber, self._clock = pipeline, transcriber, clock

    async def create_transcription(self, request: DeviceRequest) -> web.Response:
        data, fields = await _read_form(request.http)
        options, caller = validate_model(TranscriptionRequest, fields), request.get_caller()
        caller = replace(caller, language=options.language or caller.language)
        if "word" in fields.get("timestamp_granularities[]", ""):
            raise HearthError(ErrorCode.BAD_REQUEST, 'timestamp_granularities: Only "segment" is supported.')
        if options.response_format not in ("json", "text"):
            return await self._transcribe_segments(caller, data, options.response_format)
        audio = await decode_audio_input(data, MAX_TRANSCRIPTION_SECONDS, self._clock)
        text = await run_asr_turn(self._pipeline, caller, audio)
        if options.response_format == "text":
            return web.Response(text=text + "\n")
        return web.json_response({"text": text})

    async def create_speech(self, request: DeviceRequest) -> web.StreamResponse:
        options = await request_context.read_json(request.http, SpeechRequest)
        caller = request.get_caller()
        turn_request = TurnRequest(caller, Stage.TTS_TEXT, text=options.input, speed=options.speed)
        async with open_turn(self._pipeline, turn_request) as turn:
            if options.response_format == "wav":
                return web.Response(body=await _encode_wav(turn), content_type="audio/wav")
            return await _stream_audio(request.http, turn, options.response_format, OPUS_RATE_HZ, ErrorCode)

    async def create_turn(self, request: DeviceRequest) -> web.StreamResponse:
        http = request.http
        match = re.search(r"rate=(\d+)", http.headers.get("Content-Type", ""))
        options = validate_model(TurnOptions, ({"rate": match[1]} if match else {}) | dict(http.query))
        if is_raw_pcm := http.content_type == "audio/pcm":
            audio = AudioInput(clock=self._clock)
        else:
            is_form = http.content_type == "multipart/form-data"
            data = (await _read_form(http))[0] if is_form else await read_body(http, MAX_UPLOAD_BYTES)
            audio = await decode_audio_input(data, clock=self._clock)
        turn_request = TurnRequest(request.get_caller(), Stage.ASR, audio=audio)
        async with open_turn(self._pipeline, turn_request) as turn:
            if is_raw_pcm:  # transcribed while it is uploaded
                decoder = codecs.PacketDecoder("pcm16", options.rate)
                async for chunk in request_context.iter_body(http, MAX_UPLOAD_BYTES):
                    audio.add(decoder.decode(chunk))
                audio.close()
            rate = options.rate if options.format in ("pcm", "wav", "flac") else OPUS_RATE_HZ
            return await _stream_audio(http, turn, options.format, rate, CLIENT_ERROR_CODES)

    async def _transcribe_segments(self, caller: Caller, data: bytes, response_format: str) -> web.Response:
        samples = await asyncio.to_thread(codecs.decode_file, data, MAX_TRANSCRIPTION_SECONDS)
        segments = await self._transcriber.transcribe_segments(caller, samples)
        if response_format != "verbose_json":
            format_subtitles = subtitles.format_srt if response_format == "srt" else subtitles.format_vtt
            return web.Response(text=format_subtitles(segments))
        body = {
            "text": LANGUAGES[caller.language].space.join(segment.text for segment in segments),
            "task": "transcribe",
            "language": caller.language,
            "duration": len(samples) / SAMPLE_RATE_HZ,
            "segments": subtitles.serialize_segments(segments),
        }
        return web.json_response(body)


async def _encode_wav(turn: Turn) -> bytes:
    """Not streamed, because the WAV header holds the length and SDK users save the response as is."""
    encoder, chunks = None, []
    async for event in turn.stream_events():
        if isinstance(event, TurnFailed):
            raise HearthError(event.code, event.message)
        if isinstance(event, AudioChunk):
            encoder = encoder or FileEncoder("wav", event.rate, OPUS_RATE_HZ)
            chunks.append(await asyncio.to_thread(encoder.encode, event.samples))
    assert encoder
    return codecs.patch_wav_sizes(b"".join([*chunks, encoder.encode(None)]))


async def _stream_audio(
    request: web.Request, turn: Turn, file_format: FileFormat, rate: int, http_errors: Container[ErrorCode]
) -> web.StreamResponse:
    headers = {"Content-Type": codecs.FILE_FORMATS[file_format][2], "X-Hearth-Turn": turn.id}
    response = web.StreamResponse(headers=headers)
    encoder, is_http_error = None, False
    async for event in turn.stream_events():
        if isinstance(event, Transcript):
            response.headers["X-Hearth-Transcript"] = quote(event.text[:MAX_HEADER_CHARS], safe=" ,.?!'")
        elif isinstance(event, ReplyChunk) and event.failure and not encoder:
            response.headers[ERROR_HEADER] = event.failure.value
            is_http_error = event.failure in http_errors
        elif isinstance(event, AudioChunk) and not is_http_error:
            if not encoder:
                encoder = FileEncoder(file_format, event.rate, rate)
                await response.prepare(request)
            await response.write(await asyncio.to_thread(encoder.encode, event.samples))
        elif isinstance(event, TurnFailed) and not encoder:
            raise HearthError(event.code, event.message)
    assert encoder
    await response.write_eof(encoder.encode(None))
    return response


async def _read_form(request: web.Request) -> tuple[bytes, dict[str, str]]:
    """Parse the form in memory. aiohttp's `post()` would write the audio to a temporary file."""
    check_size("upload", request.content_length or 0, MAX_UPLOAD_BYTES)
    parts: list[tuple[str, bytearray]] = []
    try:
        async for part in await request.multipart():
            if not isinstance(part, BodyPartReader) or len(parts) == MAX_FORM_FIELDS:
                raise ValueError
            parts.append((part.name or "", data := bytearray()))
            while chunk := await part.read_chunk(1 << 16):
                data += chunk
                check_size("upload", request.content.total_bytes, MAX_UPLOAD_BYTES)
    except AssertionError, ValueError, KeyError, HttpProcessingError:
        parts = []
    fields: dict[str, bytearray] = {}
    for name, data in parts:  # an array is sent as a repeated field
        fields[name] = fields[name] + b"," + data if name.endswith("[]") and name in fields else data
    if "file" not in fields:
        raise HearthError(ErrorCode.BAD_REQUEST, "file: Required. Send the audio as multipart/form-data.")
    return bytes(fields.pop("file")), {name: data.decode(errors="replace") for name, data in fields.items()}
