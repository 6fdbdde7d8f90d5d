"""Audio framing and reordering for MQTT, which may reorder across topics and redeliver. No I/O."""

from dataclasses import dataclass, field

from gateway.core.errors import ErrorCode, HearthError
from gateway.pipeline.client_messages import ClientMessage, StartMessage, StopMessage, TurnId

REORDER_TIMEOUT_SECONDS = 3.0  # for frames missing at `stop`, and for a `start` that follows its frames
SKIP_AFTER_FRAMES = 25  # a hands-free stream has no `stop`, so it skips a frame this late
MAX_BUFFERED_BYTES = 16 << 20
MAX_BUFFERED_FRAMES = 20_000
MAX_EARLY_TURNS = 4

Step = ClientMessage | bytes | HearthError


def encode_turn_id(turn: TurnId) -> bytes:
    return b"" if turn is None else str(turn).encode()[:255]


def pack_frame(turn: TurnId, sequence: int, packet: bytes) -> bytes:
    """Layout: turn id length (1 byte), UTF-8 turn id, big-endian sequence number (4 bytes), audio."""
    turn_key = encode_turn_id(turn)
    return bytes([len(turn_key)]) + turn_key + sequence.to_bytes(4, "big") + packet


def unpack_frame(frame: bytes) -> tuple[bytes, int, bytes]:
    if not frame or len(frame) < frame[0] + 5:
        raise HearthError(ErrorCode.BAD_AUDIO, "Truncated audio frame header. See docs/protocols.md.")
    end = frame[0] + 1
    return frame[1:end], int.from_bytes(frame[end : end + 4], "big"), frame[end + 4 :]


@dataclass
class _Stream:
    updated_at: float
    start: StartMessage | None = None
    stop: StopMessage | None = None
    next_sequence: int = 0
    buffered: dict[int, bytes] = field(default_factory=dict)
    buffered_bytes: int = 0
    is_closed: bool = False


class FrameSequencer:
    """Restores the send order of one device's `start`, frames and `stop`."""

    def __init__(self) -> None:
        self._turn_key = b""
        self._stream = _Stream(0, is_closed=True)
        self._early_streams: dict[bytes, _Stream] = {}

    @property
    def deadline(self) -> float | None:
        """The time at which to call `handle_timeout`."""
        stream = self._stream
        return stream.updated_at + REORDER_TIMEOUT_SECONDS if stream.stop and not stream.is_closed else None

    def add_message(self, message: ClientMessage, now: float) -> list[Step]:
        turn_key = encode_turn_id(message.turn)
        if isinstance(message, StartMessage):
            self._evict_stale_streams(now)
            self._turn_key, self._stream = turn_key, self._early_streams.pop(turn_key, _Stream(now))
            self._stream.start, self._stream.updated_at = message, now
            return [message, *self._release_frames()]
        if isinstance(message, StopMessage):
            stream = self._get_stream(turn_key or self._turn_key, now)
            stream.stop, stream.updated_at = message, now
            return self._release_frames()
        return [message]

    def add_frame(self, frame: bytes, now: float) -> list[Step]:
        turn_key, sequence, packet = unpack_frame(frame)
        stream = self._get_stream(turn_key, now)
        if stream.is_closed or sequence < stream.next_sequence or sequence in stream.buffered:
            return []
        stream.buffered[sequence] = packet
        stream.buffered_bytes += len(packet)
        if stream.buffered_bytes > MAX_BUFFERED_BYTES or len(stream.buffered) > MAX_BUFFERED_FRAMES:
            stream.is_closed, stream.buffered = True, {}
            return [HearthError(ErrorCode.TOO_LARGE, "Reorder buffer full: a frame or `start` is missing.")]
        return self._release_frames()

    def handle_timeout(self) -> list[Step]:
        stream = self._stream
        assert stream.stop
        stream.is_closed, stream.buffered = True, {}
        # Fail the turn, since a partial utterance could be parsed as a different request.
        cause = f"Frame {stream.next_sequence} of {stream.stop.frames} is missing."
        return [HearthError(ErrorCode.AUDIO_STALLED, f"{cause} Check its turn id and sequence number.")]

    def _get_stream(self, turn_key: bytes, now: float) -> _Stream:
        if turn_key == self._turn_key:
            return self._stream
        self._evict_stale_streams(now)
        if turn_key not in self._early_streams and len(self._early_streams) == MAX_EARLY_TURNS:
            del self._early_streams[next(iter(self._early_streams))]
        return self._early_streams.setdefault(turn_key, _Stream(now))

    def _evict_stale_streams(self, now: float) -> None:
        for turn_key, stream in list(self._early_streams.items()):
            if now - stream.updated_at >= REORDER_TIMEOUT_SECONDS:
                del self._early_streams[turn_key]

    def _release_frames(self) -> list[Step]:
        stream, steps = self._stream, list[Step]()
        if stream.is_closed or not stream.start:
            return steps
        uncounted = bool(stream.stop and stream.stop.frames is None)
        while stream.buffered:
            if stream.next_sequence not in stream.buffered:
                may_skip = stream.start.mode != "push" and len(stream.buffered) >= SKIP_AFTER_FRAMES
                if not (uncounted or may_skip):
                    break
                stream.next_sequence = min(stream.buffered)
            steps.append(packet := stream.buffered.pop(stream.next_sequence))
            stream.buffered_bytes -= len(packet)
            stream.next_sequence += 1
        if stream.stop and stream.next_sequence >= (stream.stop.frames or 0):
            stream.is_closed = True
            steps.append(StopMessage(turn=stream.start.turn))
        return steps
