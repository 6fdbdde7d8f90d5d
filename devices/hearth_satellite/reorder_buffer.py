"""Reorders audio frames and messages, since MQTT guarantees no order across topics. No I/O."""

from dataclasses import replace

from hearth_satellite.messages import AudioFrame, Message

MAX_EARLY_FRAMES = 100  # 6 s of audio; the hub sends 1 s ahead of playback


class ReorderBuffer:
    def __init__(self) -> None:
        self._turn: str | None = None  # set by the turn's `audio` message
        self._next_sequence = 0
        self._early_frames: list[tuple[int, AudioFrame]] = []
        self._pending_end: Message | None = None  # held until all of its `frames` have arrived

    @property
    def is_waiting(self) -> bool:
        return self._pending_end is not None

    def add_message(self, message: Message) -> list[Message | AudioFrame]:
        items = self.flush()
        if message.type == "audio" and message.turn != self._turn:
            self._turn, self._next_sequence = message.turn, 0
            early, self._early_frames = self._early_frames, []
            return [*items, message, *(item for frame in early for item in self._accept_frame(*frame))]
        if message.type in ("done", "error") and message.turn == self._turn:
            if message.frames > self._next_sequence:
                self._pending_end = message
                return items
            self._turn = None  # a redelivered announcement reuses its id
        return [*items, message]

    def add_frame(self, frame: bytes) -> list[Message | AudioFrame]:
        if not frame or len(frame) < frame[0] + 5:
            return []
        end = frame[0] + 1
        audio = AudioFrame(frame[1:end].decode(errors="replace"), frame[end + 4 :])
        return self._accept_frame(int.from_bytes(frame[end : end + 4], "big"), audio)

    def flush(self) -> list[Message | AudioFrame]:
        """Release the pending terminal message without waiting for the missing frames."""
        end, self._pending_end = self._pending_end, None
        return self.add_message(replace(end, frames=0)) if end else []

    def _accept_frame(self, sequence: int, audio: AudioFrame) -> list[Message | AudioFrame]:
        if audio.turn != self._turn:
            recent = self._early_frames[-MAX_EARLY_FRAMES:]
            self._early_frames = [early for early in recent if early[1].turn == audio.turn]
            self._early_frames.append((sequence, audio))
            return []
        if sequence < self._next_sequence:
            return []
        self._next_sequence = sequence + 1
        is_last = self._pending_end and self._next_sequence >= self._pending_end.frames
        return [audio, *self.flush()] if is_last else [audio]
