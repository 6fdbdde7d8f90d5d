"""Handlers of the `hearth-satellite` subcommands."""

import asyncio
import base64
import json
import logging
import signal
import ssl
import sys
import termios
import threading
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from hearth_satellite import hub_client, mqtt, pairing, websocket
from hearth_satellite.connection import ReconnectingClient, Transport
from hearth_satellite.credentials import Credentials, load_credentials, save_credentials
from hearth_satellite.errors import UserError
from hearth_satellite.messages import Message

EVENT_TEMPLATES = {"transcript": "> {}\n", "reply": "{}", "done": "\n", "error": "\n"}  # by event type

log = logging.getLogger(__name__)


def sanitize_text(text: str) -> str:
    """Replace control characters, so that remote text cannot inject terminal escapes."""
    return "".join(char if char.isprintable() else " " for char in text)


def pair_device(options: Namespace) -> None:
    address = hub_client.parse_address(options.hub) if options.hub else None
    options.state.mkdir(mode=0o700, parents=True, exist_ok=True)  # fail before the code is consumed
    if options.invitation:
        invitation = pairing.parse_invitation("".join(options.invitation))
        credentials = pairing.pair_by_invitation(invitation, address)
    else:
        credentials = pairing.pair_by_comparison(address, partial(print, flush=True), _ask_confirmation)
    save_credentials(options.state, credentials)
    host, device_id = credentials.hub.host, sanitize_text(credentials.id)
    print(f"Paired with the hub at {host} as {device_id}. Now: hearth-satellite run")


def _ask_confirmation() -> bool:
    if sys.stdin.isatty():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # discard input typed before the prompt
    print("Did your own hub say that the code matches? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def print_audio_devices(options: Namespace) -> None:
    from hearth_satellite.audio_devices import list_audio_devices

    print(list_audio_devices())


def run_satellite(options: Namespace) -> None:
    if options.hold and not options.input:
        raise UserError("--hold requires --input.")
    if options.no_wake and not (options.hold or options.gpio is not None or _has_keyboard(options)):
        raise UserError("--no-wake requires --gpio, --hold or a terminal to start a turn.")
    if options.output and options.output.resolve() in [Path(name).resolve() for name in options.input or ()]:
        raise UserError("--output must not be one of the --input files.")
    with suppress(asyncio.CancelledError):
        asyncio.run(_run_satellite(options, load_credentials(options.state)))


def _has_keyboard(options: Namespace) -> bool:
    return sys.stdin.isatty() and not options.input


async def _run_satellite(options: Namespace, credentials: Credentials) -> None:
    from hearth_satellite import buttons, file_audio
    from hearth_satellite.audio_devices import PortAudioSpeaker, stream_microphone
    from hearth_satellite.satellite import Satellite

    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    save = partial(save_credentials, options.state)
    client = ReconnectingClient(credentials, _select_transport(options), save)
    microphone, failed, completed = file_audio.FileMicrophone(), False, False

    def on_event(message: Message) -> None:
        nonlocal completed
        completed |= message.type == "done"
        if message.type == "connected":
            log.info("Connected to the hub at %s.", client.credentials.hub.host)
        _print_event(options, message)

    async def play_files() -> None:
        nonlocal failed, completed
        async for name in _read_file_names(options.input):
            completed = False
            pcm = await asyncio.to_thread(file_audio.read_recording, Path(name))
            await microphone.play_recording(satellite, pcm, hold=options.hold)
            failed |= not completed
            _print_event(options, Message("played", text=name))

    with ExitStack() as stack:
        speaker: file_audio.FileSpeaker | PortAudioSpeaker = file_audio.FileSpeaker()
        if options.output:
            speaker = stack.enter_context(file_audio.FileSpeaker().open_file(options.output))
        elif options.speaker or not options.input:
            speaker = stack.enter_context(PortAudioSpeaker().open_device(options.speaker))
        satellite = Satellite(client, speaker, on_event, use_wake_word=not (options.no_wake or options.hold))
        if options.gpio is not None:
            stack.enter_context(buttons.attach_gpio_button(options.gpio, satellite))
        if _has_keyboard(options):
            stack.enter_context(buttons.attach_enter_key(satellite))
            wake_word = sanitize_text(credentials.hub.wake_word.replace("_", " "))
            log.info("Press Enter%s.", "" if options.no_wake else f', or say "{wake_word}"')
        if options.input:
            await satellite.run(microphone.stream_blocks(), play_files())
        else:
            await satellite.run(stream_microphone(options.microphone))
    if failed:
        raise UserError("A recording got no reply. If it has no wake word, pass --hold.")


def _print_event(options: Namespace, message: Message) -> None:
    """Print text only interactively or on request: a service's journal must not hold content."""
    if options.json:
        fields = {"type": message.type, "turn": message.turn, "text": message.text, "code": message.code}
        print(json.dumps({key: value for key, value in fields.items() if value}), flush=True)
        return
    if options.input or sys.stdout.isatty():
        text = sanitize_text(message.text)
        print(EVENT_TEMPLATES.get(message.type, "").format(text), end="", flush=True)
    if message.type == "error":
        log.warning("%s (%s)", sanitize_text(message.text), sanitize_text(message.code))


async def _read_file_names(arguments: list[str]) -> AsyncIterator[str]:
    if arguments != ["-"]:
        for name in arguments:
            yield name
        return
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str]()

    def read_stdin() -> None:
        # Unbuffered, on a daemon thread, so that a blocked read does not delay exit.
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as names, suppress(RuntimeError):
            for line in names:
                loop.call_soon_threadsafe(lines.put_nowait, line.decode(errors="surrogateescape"))
            loop.call_soon_threadsafe(lines.put_nowait, "")

    threading.Thread(target=read_stdin, daemon=True).start()
    while line := await lines.get():
        if name := line.rstrip("\r\n"):
            yield name


def simulate_devices(options: Namespace) -> None:
    from hearth_satellite import file_audio, load_test

    host, port = hub_client.parse_address(options.hub)
    try:
        ca_der = ssl.PEM_cert_to_DER_cert(options.ca.read_text("utf-8-sig").strip())
    except ValueError:
        raise UserError(f"{options.ca} is not a PEM certificate. Pass the hub's ca.pem.") from None
    client = pairing.fetch_hub((host, port))[0]
    if client.ca != base64.b64encode(ca_der).decode():
        raise UserError(f"The hub at {host} does not have the CA in {options.ca}.")
    devices = load_test.read_devices(options.devices, client)
    audio = [file_audio.read_recording(path) for path in options.recordings]
    transport = _select_transport(options)
    result = asyncio.run(load_test.run_load_test(devices, transport, audio, options.turns, options.pause))
    print(json.dumps(result.build_summary()))
    if result.failures:
        sys.exit(1)


def _select_transport(options: Namespace) -> Transport:
    if not options.broker:
        return mqtt.run_connection if options.mqtt else websocket.run_connection
    try:
        url = urlsplit(options.broker)
        if url.scheme != "mqtts" or not url.hostname:
            raise ValueError
        tls = ssl.create_default_context(cafile=options.broker_ca)
        broker = mqtt.Broker(url.hostname, url.port or 8883, tls)
    except ValueError:
        raise UserError("--broker: expected mqtts://HOST or mqtts://HOST:PORT.") from None
    except OSError:
        raise UserError("--broker-ca: expected the PEM file of the broker's CA.") from None
    return partial(mqtt.run_connection, broker=broker)
