"""Drives a `DeviceSession` without a transport."""

import asyncio

from tests.support.audio_samples import make_utterance, split_frames


class RecordingChannel:
    def __init__(self):
        self.messages, self.packet_times, self.byte_count = [], [], 0

    async def send(self, turn, message):
        self.messages.append((turn, message))

    async def send_audio(self, turn, packet):
        self.packet_times.append(asyncio.get_running_loop().time())
        self.byte_count += len(packet)

    def filter_messages(self, cls):
        return [(turn, message) for turn, message in self.messages if isinstance(message, cls)]


async def stream_audio(session, *parts):
    for frame in split_frames(make_utterance(*parts)):
        await session.handle_audio(frame)
        await asyncio.sleep(0.02)
