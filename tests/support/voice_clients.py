"""Test clients for the voice protocol. The WebSocket and MQTT ones share no code with the hub."""

import json
import queue
import secrets
import struct
import threading
import time
from dataclasses import dataclass, field

import numpy as np
from paho.mqtt import client as paho
from websockets.sync.client import connect

from tests.support import audio_samples
from tests.support.daemon_process import TIMEOUT_SECONDS

RECEIVE_TIMEOUT_SECONDS = TIMEOUT_SECONDS


@dataclass
class TurnResponse:
    messages: list = field(default_factory=list)
    packets: list = field(default_factory=list)
    arrival_times: list = field(default_factory=list)

    def get_messages(self, message_type):
        return [message for message in self.messages if message["type"] == message_type]

    @property
    def last_message(self):
        return self.messages[-1]

    @property
    def transcript(self):
        return " ".join(message["text"] for message in self.get_messages("transcript"))

    @property
    def reply(self):
        return "".join(message["text"] for message in self.get_messages("reply"))

    @property
    def samples(self):
        return np.frombuffer(b"".join(self.packets), np.int16)


class VoiceClient:
    def send(self, message_type, **fields):
        self.send_raw(json.dumps({"type": message_type} | fields))

    def receive_response(self, until=("done", "error"), response=None):
        """Collect messages up to the first whose type is in `until`. The type "packet" matches audio."""
        response = response or TurnResponse()
        while True:
            item = self.receive_message(RECEIVE_TIMEOUT_SECONDS)
            if isinstance(item, bytes):
                response.packets.append(item)
                response.arrival_times.append(self.get_arrival_time())
            else:
                response.messages.append(item)
            if ("packet" if isinstance(item, bytes) else item["type"]) in until:
                return response

    def get_arrival_time(self):
        return time.monotonic()

    def is_quiet(self, timeout_seconds=0.5):
        try:
            self.receive_message(timeout_seconds)
        except TimeoutError, queue.Empty:
            return True
        return False

    def disable_pacing(self, **fields):
        self.send("hello", buffer_ms=600_000, **fields)
        return self

    def run_text_turn(self, text, **fields):
        self.send("text", text=text, **{"turn": secrets.token_hex(4)} | fields)
        return self.receive_response()

    def start(self, mode="push", **fields):
        self.turn, self.frame_count = fields.pop("turn", secrets.token_hex(4)), 0
        self.send("start", mode=mode, turn=self.turn, **fields)

    def stream_audio(self, packets, real_time=False):
        start_time = time.monotonic()
        for packet_count, packet in enumerate(
            audio_samples.split_frames(packets) if isinstance(packets, np.ndarray) else packets, 1
        ):
            if real_time:  # a frame is sent once its last sample has been captured
                time.sleep(max(0, start_time + packet_count * 0.02 - time.monotonic()))
            self.send_audio(packet)
            self.frame_count += 1

    def stop(self):
        self.send("stop", turn=self.turn, frames=self.frame_count)

    def run_push_to_talk_turn(self, packets, **fields):
        self.start(**fields)
        self.stream_audio(packets)
        self.stop()
        return self.receive_response()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class WebSocketClient(VoiceClient):
    def __init__(self, hub, device):
        url = f"ws://127.0.0.1:{hub.port}/v1/voice"
        self.socket = connect(url, additional_headers=device.headers, proxy=None, max_queue=None).__enter__()
        self.send_raw = self.send_audio = self.socket.send
        self.close = self.socket.close

    def receive_message(self, timeout_seconds):
        item = self.socket.recv(timeout_seconds)
        return item if isinstance(item, bytes) else json.loads(item)


class MqttClient(VoiceClient):
    def __init__(self, hub, device, port=None, topics=None):
        self.uplink_topic, self._inbox, self.acks = f"hearth/{device.id}/up", queue.Queue(), queue.Queue()
        self.client = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, reconnect_on_failure=False
        )
        client.username_pw_set(device.id, device.token)
        if not port:
            client.tls_set(str(hub.data_directory / "ca.pem"))
        self.disconnected = threading.Event()
        client.on_disconnect = lambda *_: (self.disconnected.set(), self._inbox.put(None))
        client.on_message = lambda _c, _d, message: self._inbox.put(message)
        client.on_connect = lambda _c, _d, _f, code, _p: self.acks.put(code)
        client.on_subscribe = lambda _c, _d, _m, codes, _p: self.acks.put(codes[0])
        client.connect("127.0.0.1", port or hub.mqtt_port)
        client.socket().setsockopt(6, 1, 1)  # TCP_NODELAY
        client.loop_start()
        if (code := self.acks.get(timeout=TIMEOUT_SECONDS)).is_failure:
            client.loop_stop()
            raise PermissionError(str(code))
        client.subscribe(topics or f"hearth/{device.id}/down/#", 1)
        self.acks.get(timeout=TIMEOUT_SECONDS)

    def send_raw(self, text, **options):
        self.client.publish(self.uplink_topic, text, 1, **options)

    def send_audio(self, packet, sequence_number=None):
        turn_id = str(self.turn).encode()
        header = (
            bytes([len(turn_id)])
            + turn_id
            + struct.pack(">I", self.frame_count if sequence_number is None else sequence_number)
        )
        self.client.publish(f"{self.uplink_topic}/audio", header + packet, 0)

    def receive_message(self, timeout_seconds):
        if not (message := self._inbox.get(timeout=timeout_seconds)):
            return {"type": "error", "code": "closed", "message": "The broker hung up."}
        data = message.payload
        return bytes(data[data[0] + 5 :]) if message.topic.endswith("/audio") else json.loads(data)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class AdapterClient(VoiceClient):
    """Base for other protocols: translates their traffic to voice protocol messages, where one exists."""

    def __init__(self):
        self._inbox = queue.Queue()

    def emit_event(self, item, **fields):
        """`item` is audio bytes, or the type of a message."""
        self._inbox.put((time.monotonic(), item if isinstance(item, bytes) else {"type": item} | fields))

    def receive_message(self, timeout_seconds):
        self._arrival_time, item = self._inbox.get(timeout=timeout_seconds)
        return item

    def get_arrival_time(self):
        """The time at which the last item was queued, which may be before it was received."""
        return self._arrival_time

    def disable_pacing(self, **_):
        return self
