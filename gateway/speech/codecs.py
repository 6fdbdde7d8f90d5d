"""In-memory audio encoding and decoding with PyAV. The internal format is mono 16-bit PCM."""

import io
import struct
from collections.abc import Iterable
from typing import Literal, cast

import av
import numpy as np
from numpy.typing import NDArray

from gateway.core.errors import ErrorCode, HearthError
from gateway.speech.channel_mixer import ChannelMixer

Samples = NDArray[np.int16]
Codec = Literal["pcm16", "opus"]
FileFormat = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]

SAMPLE_RATE_HZ = 16_000  # the input rate of ASR, the VAD and wake word detection
OPUS_RATE_HZ = 24_000
PACKET_SECONDS = 0.06  # the longest Opus frame, which minimizes the message count
FLAC_BLOCK_SECONDS = 0.02  # the encoder buffers up to one block, and FFmpeg's players read ten ahead
EMPTY_SAMPLES: Samples = np.zeros(0, np.int16)

# Playlist formats are excluded: FFmpeg would open the files and URLs that they list.
ALLOWED_CONTAINERS = "wav,w64,flac,ogg,mp3,aac,mov,matroska,aiff,caf,au,amr,asf,mpeg,mpegts"
# Format -> (container, codec, media type). These containers can be written without seeking.
FILE_FORMATS: dict[FileFormat, tuple[str, str, str]] = {
    "mp3": ("mp3", "libmp3lame", "audio/mpeg"),
    "opus": ("ogg", "libopus", "audio/ogg"),
    "aac": ("adts", "aac", "audio/aac"),
    "flac": ("flac", "flac", "audio/flac"),
    "wav": ("wav", "pcm_s16le", "audio/wav"),
    "pcm": ("s16le", "pcm_s16le", "audio/pcm"),
}


def create_too_long_error(max_seconds: float) -> HearthError:
    message = f"The audio is longer than the limit of {max_seconds:g} seconds."
    return HearthError(ErrorCode.AUDIO_TOO_LONG, message)


def _create_frame(samples: Samples, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], format="s16", layout="mono")
    frame.sample_rate = rate
    return frame


def _join_frames(frames: Iterable[av.AudioFrame]) -> Samples:
    return np.concatenate([EMPTY_SAMPLES, *(cast(Samples, frame.to_ndarray()[0]) for frame in frames)])


def _create_resampler(rate: int) -> av.AudioResampler:
    # By default each resampler starts, and waits for, a thread pool that it never uses.
    return av.AudioResampler(format="s16", rate=rate, threads=1)


class _FrameConverter:
    """Converts the frames of one stream to mono at SAMPLE_RATE_HZ."""

    def __init__(self) -> None:
        self._resampler, self._mixer = _create_resampler(SAMPLE_RATE_HZ), ChannelMixer()

    def convert_frames(self, frames: Iterable[av.AudioFrame | None]) -> Samples:
        """`None` flushes the resampler."""
        blocks = (
            cast(Samples, resampled.to_ndarray()).reshape(-1, resampled.layout.nb_channels)
            for frame in frames
            for resampled in self._resampler.resample(frame)
        )
        return np.concatenate([EMPTY_SAMPLES, *map(self._mixer.mix_channels, blocks)])


def decode_file(data: bytes, max_seconds: float) -> Samples:
    """Decode to SAMPLE_RATE_HZ. The format is detected from the content."""
    chunks, sample_count, error_count, converter = [EMPTY_SAMPLES], 0, 0, _FrameConverter()
    try:
        with av.open(io.BytesIO(data), "r", options={"format_whitelist": ALLOWED_CONTAINERS}) as container:
            for packet in container.demux(audio=0):
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    error_count += 1
                    if error_count > 1 or not sample_count:  # tolerate one truncated packet
                        raise
                    continue
                chunks.append(converter.convert_frames(frames))
                sample_count += len(chunks[-1])
                if sample_count > max_seconds * SAMPLE_RATE_HZ:
                    raise create_too_long_error(max_seconds)
            chunks.append(converter.convert_frames([None]))
    except av.FFmpegError, IndexError, ValueError:
        message = "The audio cannot be decoded. Send WAV, FLAC, MP3, Ogg, WebM or M4A."
        raise HearthError(ErrorCode.BAD_AUDIO, message) from None
    return np.concatenate(chunks)


class PacketDecoder:
    """Decodes a device's packet stream to samples at SAMPLE_RATE_HZ."""

    def __init__(self, codec: Codec, rate: int, *, width: int = 2, channels: int = 1) -> None:
        """For PCM, `width` is the bytes per sample, and `channels` are interleaved."""
        self._rate, self._width, self._channels = rate, width, channels
        self._remainder = b""
        self._converter, self._pcm_mixer = _FrameConverter(), ChannelMixer()
        self._opus = av.CodecContext.create("libopus", "r") if codec == "opus" else None
        if self._opus:
            self._opus.layout = "stereo"  # a mono packet decodes to two equal channels

    def decode(self, packet: bytes) -> Samples:
        if self._opus and packet:
            try:
                frames = self._opus.decode(av.Packet(packet))
            except av.FFmpegError:
                raise HearthError(ErrorCode.BAD_AUDIO, "A frame is not one Opus packet.") from None
            return self._converter.convert_frames(frames)
        samples = self._decode_pcm(packet)
        if self._rate == SAMPLE_RATE_HZ or not len(samples):
            return samples
        return self._converter.convert_frames([_create_frame(samples, self._rate)])

    def _decode_pcm(self, packet: bytes) -> Samples:
        data, size = self._remainder + packet, self._width * self._channels
        aligned_size = len(data) - len(data) % size
        self._remainder = data[aligned_size:]
        if size == 2:
            return np.frombuffer(data, "<i2", aligned_size // 2)
        high_bytes = np.frombuffer(data, np.uint8, aligned_size).reshape(-1, self._width)[:, -2:]
        channel_samples = np.ascontiguousarray(high_bytes).view("<i2").reshape(-1, self._channels)
        return self._pcm_mixer.mix_channels(channel_samples)


class PacketEncoder:
    """Encodes reply audio into packets for a device."""

    def __init__(self, codec: Codec, source_rate: int, rate: int) -> None:
        self.rate = OPUS_RATE_HZ if codec == "opus" else rate
        self._source_rate = source_rate
        self._packet_samples = round(self.rate * PACKET_SECONDS)
        self._resampler = _create_resampler(self.rate)
        self._opus = av.CodecContext.create("libopus", "w") if codec == "opus" else None
        if self._opus:
            self._opus.layout, self._opus.format, self._opus.sample_rate = "mono", "s16", self.rate
            self._opus.bit_rate = 32_000
            self._opus.options = {
                "frame_duration": f"{PACKET_SECONDS * 1000:g}",
                "compression_level": "5",
                "application": "lowdelay",  # the mode chosen at this rate anyway, with less look-ahead
            }

    def encode(self, samples: Samples | None) -> list[tuple[bytes, float]]:
        """Return (packet, duration in seconds) pairs. `None` flushes the codec."""
        source = None if samples is None else _create_frame(samples, self._source_rate)
        frames = self._resampler.resample(source)
        if self._opus:
            packets = [packet for frame in frames for packet in self._opus.encode(frame)]
            if samples is None:
                packets += self._opus.encode(None)
            return [(bytes(packet), PACKET_SECONDS) for packet in packets]
        pcm = _join_frames(frames)
        size = self._packet_samples
        chunks = (pcm[offset : offset + size] for offset in range(0, len(pcm), size))
        return [(chunk.tobytes(), len(chunk) / self.rate) for chunk in chunks]


class FileEncoder:
    """Encodes reply audio into a file that can be streamed while it is written."""

    def __init__(self, file_format: FileFormat, source_rate: int, rate: int, *, stereo: bool = False) -> None:
        container, codec, _ = FILE_FORMATS[file_format]
        self._source_rate = source_rate
        self._buffer = bytearray()
        # Without metadata, a WAV header has the 44 bytes that small devices skip. Output is unbuffered.
        options = {"fflags": "+bitexact", "flush_packets": "1"}
        options |= {"page_duration": "60000"} if container == "ogg" else {}
        self._file = av.open(self, "w", format=container, options=options)
        codec_options = {"frame_size": str(round(rate * FLAC_BLOCK_SECONDS))} if codec == "flac" else {}
        layout = "stereo" if stereo else "mono"
        self._stream = cast(av.AudioStream, self._file.add_stream(codec, rate, codec_options, layout=layout))

    def write(self, data: bytes) -> None:
        """Called by PyAV."""
        self._buffer += data

    def encode(self, samples: Samples | None) -> bytes:
        """Return the file's next bytes. `None` finalizes the file."""
        frame = None if samples is None else _create_frame(samples, self._source_rate)
        self._file.mux(self._stream.encode(frame))
        if samples is None:
            self._file.close()
        data = bytes(self._buffer)
        self._buffer.clear()
        return data


def patch_wav_sizes(wav: bytes) -> bytes:
    """Fill in the length fields of a streamed WAV file, which strict players require."""
    riff_size, data_size = struct.pack("<I", len(wav) - 8), struct.pack("<I", len(wav) - 44)
    return b"".join((b"RIFF", riff_size, wav[8:40], data_size, wav[44:]))
