"""The Wyoming engines against a server on the `wyoming` package, with the fake engines as the fallback."""

import asyncio
import socket
from contextlib import closing

import numpy as np
import pytest
from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStop
from wyoming.error import Error

from gateway.core import lan
from gateway.core.errors import AdminError
from gateway.core.injection import Lifespan
from gateway.core.settings import Settings, load_settings
from gateway.speech.asr import AsrHints
from gateway.speech.codecs import PacketDecoder
from gateway.speech.engines import SpeechEngines
from gateway.speech.wyoming import service
from gateway.speech.wyoming.asr import MAX_REQUEST_SAMPLES
from gateway.speech.wyoming.pool import WyomingEnginePool
from tests.support.audio_samples import make_silence, make_utterance
from tests.support.daemon_process import call_operation, wait_until
from tests.support.fake_speech import FakeEngineLoader, demodulate_text, modulate_text
from tests.support.voice_clients import WebSocketClient
from tests.support.wyoming_server import FakeWyomingServer, build_info

pytestmark = pytest.mark.integration

TEXT = "Tell Wei"


@pytest.fixture
def server():
    with closing(FakeWyomingServer()) as server:
        yield server.start()


@pytest.fixture
async def open_engines(server, _check_task_leaks):
    async with Lifespan() as lifespan:

        async def open_engines(asr=(), voice=(), **common):
            common = {"engine": "wyoming", "url": server.url, "timeout": 60} | common
            settings = Settings.model_validate({"asr": common | dict(asr), "voice": common | dict(voice)})
            await (pool := WyomingEnginePool(settings, lifespan)).start_engines(["en"])
            return lifespan.enter_context(closing(SpeechEngines(FakeEngineLoader(), pool)))

        yield open_engines


async def transcribe_text(engines, text=TEXT, language="en"):
    stream = await engines.open_asr_stream(language, AsrHints(hotwords=["Wei"]))
    await stream.feed(modulate_text(text))
    return (await stream.decode_speech()).text


async def synthesize_and_demodulate(engines, text=TEXT, language="en"):
    samples = await engines.synthesize_text(language, text)
    decoder = PacketDecoder("pcm16", (await engines.get_tts_engine(language)).rate)
    return demodulate_text(decoder.decode(samples.tobytes())).strip()


async def run_both_engines(engines, text=TEXT, language="en"):
    results = transcribe_text(engines, text, language), synthesize_and_demodulate(engines, text, language)
    assert await asyncio.gather(*results) == [text, text]


async def get_problems(engines, language="en"):
    return [(await get(language)).problem for get in (engines.get_asr_engine, engines.get_tts_engine)]


async def wait_for_recovery(engines):
    async with asyncio.timeout(60):
        while any(await get_problems(engines)):  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def send_bytes(data):
    async def inject_fault(handler):
        handler.writer.write(data)
        await handler.writer.drain()

    return inject_fault


def send_events(*messages):
    async def inject_fault(handler):
        for message in messages:
            await handler.write_event(message.event())

    return inject_fault


async def block_until_disconnect(handler):
    await handler.reader.read()


async def test_server_gets_configured_names_and_no_builtin_model_is_loaded(server, open_engines, monkeypatch):
    for method in ("load_asr", "load_tts"):
        monkeypatch.delattr(FakeEngineLoader, method)
    server.info = build_info({"base": ["en"], "large": ["en-US"]}, {"amy": ["en_US"], "alba": ["en_GB"]})
    await run_both_engines(await open_engines({"server_model": "large"}, {"server_voices": {"en": "alba"}}))
    (transcribe, _), synthesize = server.asr_requests[-1], server.tts_requests[-1]
    assert (transcribe.name, transcribe.language, transcribe.transcript_names) == ("large", "en-US", ["Wei"])
    assert (synthesize.text, synthesize.voice.name) == (TEXT, "alba")


async def test_audio_formats_and_speeds_are_converted(server, open_engines):
    engines = await open_engines()
    for rate, width, channels in ((8000, 2, 1), (22050, 2, 1), (24000, 4, 1), (48000, 3, 2)):
        server.audio_format = {"rate": rate, "width": width, "channels": channels}
        assert await synthesize_and_demodulate(engines) == TEXT
    normal = await engines.synthesize_text("en", TEXT * 4)
    for speed in (0.25, 1.5, 4):
        samples = await engines.synthesize_text("en", TEXT * 4, speed=speed)
        assert len(samples) == pytest.approx(len(normal) / speed, rel=0.1)
    assert await get_problems(engines) == [None, None]


# Each fault, and the problem that ASR and TTS report for it.
FAULTS = {
    "disconnect": (send_bytes(b""), "closed the connection", "closed the connection"),
    "mid-stream": (
        lambda handler: handler.send_speech("wrong", is_complete=False),
        "closed the connection before the `transcript`",
        "closed the connection before the `audio-stop`",
    ),
    "truncated": (send_bytes(b'{"type": "a", "payload_length": 9}\n123'), "closed", "closed"),
    "error": (send_events(Error(f"cannot handle {TEXT}", "ValueError")), "(ValueError)", "(ValueError)"),
    "http": (send_bytes(b"HTTP/1.1 400 Bad Request\r\n"), "not a Wyoming event", "not a Wyoming event"),
    "long header": (send_bytes(b"{" * 100_000), "header is too long", "header is too long"),
    "large event": (send_bytes(b'{"type": "a", "payload_length": 9000000000}\n'), "4 MiB", "4 MiB"),
    "many bytes": (send_events(*[AudioChunk(16000, 2, 1, bytes(3 << 20))] * 6), "16 MiB", "16 MiB"),
    "many events": (send_bytes(b'{"type": "a"}\n' * 10_001), "10000 events", "10000 events"),
    "invalid fields": (
        send_events(Transcript(None), AudioChunk(0, 2, 1, b"12"), AudioStop()),
        "`transcript` event is invalid. text",
        "`audio-chunk` event is invalid. rate",
    ),
    "too long": (
        send_events(Transcript("la " * 99), AudioChunk(8000, 2, 1, b"12" * 160_000), AudioStop()),
        "297 characters",
        "20 s of audio",
    ),
    "silence": (send_events(AudioChunk(8000, 2, 1, bytes(99)), AudioStop()), "closed", "no sound"),
    "format change": (
        send_events(AudioChunk(8000, 2, 1, b"12"), AudioChunk(9000, 2, 1, b"12"), AudioStop()),
        "closed",
        "format changed",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
async def test_faulty_response_falls_back_and_is_logged_without_content(server, open_engines, caplog, name):
    engines = await open_engines()
    server.fault, *expected = FAULTS[name]
    await run_both_engines(engines)
    for problem, fragment in zip(await get_problems(engines), expected, strict=True):
        assert fragment in problem and problem in caplog.text
    assert "Wei" not in caplog.text


async def test_hung_server_delays_one_request_and_holds_no_executor(server, open_engines, monkeypatch):
    monkeypatch.setattr(service, "MIN_BACKOFF_SECONDS", 0)
    monkeypatch.setattr(service, "RETRY_INTERVAL_SECONDS", 0.01)
    engines = await open_engines(timeout=0.5)
    await wait_for_recovery(engines)  # on a busy host, the first probe can time out
    server.fault = block_until_disconnect
    requests = asyncio.create_task(run_both_engines(engines))
    await asyncio.to_thread(wait_until, lambda: server.tts_requests[-1].text == TEXT)
    assert await engines.model_executor.run(lambda: not requests.done())
    await requests
    assert all("within" in problem for problem in await get_problems(engines))

    await run_both_engines(engines, "Later")  # it still answers `describe`, which must not count as recovery
    assert "Later" not in [request.text for request in server.tts_requests]
    assert "Later" not in [demodulate_text(samples) for _, samples in server.asr_requests]
    server.fault = None
    await wait_for_recovery(engines)


async def test_cancelled_request_closes_connection_and_is_no_failure(server, open_engines):
    engines, handlers = await open_engines(), []
    server.fault = lambda handler: handlers.append(handler) or block_until_disconnect(handler)
    request = asyncio.create_task(transcribe_text(engines))
    await asyncio.to_thread(wait_until, lambda: handlers)
    request.cancel()
    await asyncio.to_thread(wait_until, handlers[0].writer.is_closing)
    assert await get_problems(engines) == [None, None]


async def test_speech_after_pause_extends_transcript_across_failure(server, open_engines):
    stream = await (await open_engines()).open_asr_stream("en", AsrHints())
    expected = ""
    for words, fault in (
        ("Turn off", None),
        (" the lights", None),
        (" except", send_bytes(b"")),
        (" one", None),
    ):
        server.fault, expected = fault, expected + words
        await stream.feed(modulate_text(words))
        assert (await stream.decode_speech()).text == expected
    assert len(server.asr_requests) == 1 + 3  # with the trial


async def test_long_speech_is_split_at_pauses_and_not_sent_again(server, open_engines):
    stream = await (await open_engines()).open_asr_stream("en", AsrHints())
    sentences = [f"This is the sentence with the number {number}." for number in range(20)]
    for sentence in sentences:
        await stream.feed(np.concatenate([modulate_text(f"{sentence} "), make_silence(0.5)]))
    assert (await stream.decode_speech()).text == " ".join(sentences)
    await stream.feed(modulate_text("End."))
    request_count = len(server.asr_requests)
    assert (await stream.decode_speech()).text == " ".join([*sentences, "End."])
    assert len(server.asr_requests) <= request_count + 2
    assert max(len(samples) for _, samples in server.asr_requests) <= MAX_REQUEST_SAMPLES


async def test_missing_language_falls_back_without_affecting_another(server, open_engines):
    server.info = build_info({"parakeet": ["en"]}, {"amy": ["en_US"]})
    engines = await open_engines()
    await run_both_engines(engines, "你好", "zh")
    assert (len(server.asr_requests), len(server.tts_requests)) == (1, 1)  # the English trials
    assert all('for the language "zh"' in problem for problem in await get_problems(engines, "zh"))
    assert await get_problems(engines) == [None, None]


async def test_voice_that_only_server_has_is_found_on_demand(server, open_engines, monkeypatch):
    monkeypatch.setattr(FakeEngineLoader, "has_tts", lambda self, language: False)
    server.info = build_info({"parakeet": ["en"]}, {"amy": ["en_US"], "chaowen": ["zh_CN"]})
    engines = await open_engines()
    assert not engines.has_tts_model("zh") and len(server.tts_requests) == 1
    await asyncio.to_thread(wait_until, lambda: engines.has_tts_model("zh"))
    assert await synthesize_and_demodulate(engines, "你好", "zh") == "你好"
    assert (server.tts_requests[-1].text, server.tts_requests[-1].voice.name) == ("你好", "chaowen")
    assert (await open_engines(voice={"server_voices": {"zh": "chaowen"}})).has_tts_model("zh")


@pytest.mark.parametrize(
    "later_addresses", [["203.0.113.9"], ["127.0.0.1", "2001:db8::9"], ["::ffff:203.0.113.9"]]
)
async def test_host_that_resolves_to_public_address_gets_no_connection(
    server, open_engines, monkeypatch, later_addresses
):
    addresses, connected_hosts, open_connection = ["127.0.0.1"], set(), asyncio.open_connection

    async def resolve_host(host, port, **options):
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, 0)) for address in addresses]

    def connect_to_loopback(host, port):
        connected_hosts.add(host)
        return open_connection("127.0.0.1", port)

    monkeypatch.setattr(lan, "list_interfaces", list)
    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", resolve_host)
    monkeypatch.setattr(asyncio, "open_connection", connect_to_loopback)
    engines = await open_engines(url=f"tcp://speech.test:{server.port}")
    assert await get_problems(engines) == [None, None]
    addresses[:], connection_count = later_addresses, server.connection_count
    await run_both_engines(engines)
    assert (server.connection_count, connected_hosts) == (connection_count, {"127.0.0.1"})
    assert all("is not on the local network" in problem for problem in await get_problems(engines))


def test_console_form_saves_server_settings(create_hub):
    hub = create_hub().start()
    groups = call_operation(hub, "get_settings_form")["groups"]
    offers = {field["key"]: field["offers"] for group in groups for field in group["fields"]}
    assert "wyoming" in offers["asr.engine"] and "wyoming" in offers["voice.engine"]
    assert "wyoming" not in offers["asr.fallback"]
    with pytest.raises(AdminError, match="voice: set url to the address of the Wyoming server"):
        call_operation(hub, "save_settings", changes={"voice.engine": "wyoming"})
    changes = {
        "voice.engine": "wyoming",
        "voice.url": "tcp://127.0.0.1:1",
        "voice.server_voices.zh": "chaowen",
    }
    call_operation(hub, "save_settings", changes=changes)
    voice = load_settings(hub.paths.settings_file).voice
    assert (voice.server_url, voice.server_voices.zh) == ("tcp://127.0.0.1:1", "chaowen")


def test_hub_reports_outage_and_recovers(create_hub, server):
    def list_checks():
        return [
            (row["state"], row["found"])
            for row in call_operation(hub, "run_checks")
            if row["part"] == "speech"
        ]

    def run_turn():
        with WebSocketClient(hub, device).disable_pacing() as client:
            client.start("auto")
            client.stream_audio(make_utterance("Set a timer for", 0.3, "ten minutes.", 3))
            response = client.receive_response()
        assert response.transcript == "Set a timer for ten minutes."
        assert "minutes" in demodulate_text(response.samples)

    settings = {"engine": "wyoming", "url": server.url, "timeout": 60}
    hub = create_hub(asr=settings, voice=settings).start()
    device = hub.add_device()
    run_turn()
    assert len(server.asr_requests) > 1 and len(server.tts_requests) > 1
    assert hub.http.get("/healthz").json() == {"status": "ok"}

    server.close()
    run_turn()
    assert hub.http.get("/healthz").json() == {"status": "ok", "degraded": ["asr.en", "tts.en"]}
    assert [(state, "connection refused" in text) for state, text in list_checks()] == [("warn", True)] * 2
    assert hub.log.count("falls back to the built-in engine") == 2

    server.start()
    hub.advance_time(service.RETRY_INTERVAL_SECONDS)
    wait_until(lambda: hub.http.get("/healthz").json() == {"status": "ok"})
    assert hub.log.count(f"uses the Wyoming server at {server.url}") == 4
