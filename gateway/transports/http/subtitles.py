"""Timed segments in OpenAI's transcription formats: `srt`, `vtt` and `verbose_json`."""

import html
import zlib
from collections.abc import Sequence

from gateway.core.declarations import Json
from gateway.pipeline.segments import TranscriptSegment


def format_srt(segments: Sequence[TranscriptSegment]) -> str:
    return "".join(
        f"{number}\n{_format_interval(segment, ',')}\n{segment.text}\n\n"
        for number, segment in enumerate(segments, 1)
    )


def format_vtt(segments: Sequence[TranscriptSegment]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_format_interval(segment, '.')}\n{html.escape(segment.text, quote=False)}\n\n"
        for segment in segments
    )


def serialize_segments(segments: Sequence[TranscriptSegment]) -> list[Json]:
    """Typed clients require every field. The decoder's statistics are not measured, and are 0 or empty."""
    return [
        {
            "id": index,
            "start": segment.start,
            "end": segment.end,
            "text": segment.text,
            "compression_ratio": len(segment.text.encode()) / len(zlib.compress(segment.text.encode())),
            "seek": 0,
            "tokens": [],
            "temperature": 0.0,
            "avg_logprob": 0.0,
            "no_speech_prob": 0.0,
        }
        for index, segment in enumerate(segments)
    ]


def _format_interval(segment: TranscriptSegment, decimal_separator: str) -> str:
    def format_timestamp(seconds: float) -> str:
        minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"

    interval = f"{format_timestamp(segment.start)} --> {format_timestamp(segment.end)}"
    return interval.replace(".", decimal_separator)
