"""Splits a recording at its pauses. No I/O."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from gateway.speech.codecs import SAMPLE_RATE_HZ, Samples
from gateway.speech.vad import CHUNK_MS, ONSET_CHUNKS

MIN_PAUSE_CHUNKS = 500 // CHUNK_MS
MAX_SEGMENT_CHUNKS = 10_000 // CHUNK_MS
MIN_SPLIT_CHUNKS = 2000 // CHUNK_MS  # a forced split leaves at least this much on either side


def find_speech_spans(voiced: Sequence[bool], levels: Sequence[float]) -> list[range]:
    """Return segments of subtitle length, as ranges of chunk indices.

    `voiced` and `levels` hold each chunk's VAD decision and mean amplitude.
    """
    spans: list[range] = []
    end = 0
    for is_voiced, run in groupby(voiced):
        start, end = end, end + len(list(run))
        if is_voiced and spans and start - spans[-1].stop < MIN_PAUSE_CHUNKS:
            spans[-1] = range(spans[-1].start, end)
        elif is_voiced and end - start >= ONSET_CHUNKS:
            spans.append(range(start, end))
    return [part for span in spans for part in _split_span(span, voiced, levels)]


def _split_span(span: range, voiced: Sequence[bool], levels: Sequence[float]) -> Iterator[range]:
    """Splits a span over MAX_SEGMENT_CHUNKS at its longest pause, or else at its lowest amplitude."""

    def rank_position(index: int) -> tuple[int, float]:
        half_width = MIN_PAUSE_CHUNKS // 2
        return sum(voiced[index - half_width : index + half_width]), sum(levels[index - 2 : index + 2])

    while len(span) > MAX_SEGMENT_CHUNKS:
        limit = min(MAX_SEGMENT_CHUNKS, len(span) - MIN_SPLIT_CHUNKS)
        position = min(span[MIN_SPLIT_CHUNKS:limit], key=rank_position)
        yield range(span.start, position)
        span = range(position, span.stop)
    yield span


def find_quietest_index(speech: Samples, start: int, end: int) -> int:
    """Return the center of the quietest 200 ms between the sample indices `start` and `end`."""
    step = SAMPLE_RATE_HZ // 5
    levels = np.abs(speech[start:end].astype(np.float32)).reshape(-1, step).mean(axis=1)
    return start + int(levels.argmin()) * step + step // 2
