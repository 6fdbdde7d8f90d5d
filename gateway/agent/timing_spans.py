"""Lays out a turn's timings as waterfall spans, in milliseconds from the end of the request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

RESPONSE_STAGES = ("route", "recall", "first_token", "first_words", "tts")  # consecutive, in this order


@dataclass(frozen=True, slots=True)
class TimingSpan:
    name: str
    start_ms: float
    duration_ms: float
    is_call: bool = False

    def to_json(self) -> dict[str, object]:
        return {"name": self.name, "start": self.start_ms, "ms": self.duration_ms, "is_call": self.is_call}


def build_timing_spans(
    route: str, timings: Mapping[str, float], calls: Sequence[tuple[str, float, float]]
) -> list[TimingSpan]:
    """Each of `calls` is (tool name, start in ms before the end of the turn, duration in ms).

    Only durations are stored, so offsets are computed backward from the first audio.
    """
    endpoint_ms, total_ms = timings.get("end_of_turn", 0), timings.get("total", 0)
    stages = [name for name in RESPONSE_STAGES if name in timings]
    # Speculative generation can start before endpointing has finished.
    offset = min(endpoint_ms, timings.get("first_sound", total_ms) - sum(timings[name] for name in stages))
    spans = [TimingSpan("asr", offset - timings["asr"], timings["asr"])] if "asr" in timings else []
    for name in stages:
        end = offset + timings[name]
        if route != "chat" and name != "route" and offset < endpoint_ms <= end and "asr" in timings:
            # Side effects wait for the final transcript.
            spans.append(TimingSpan("waiting", offset, endpoint_ms - offset))
            offset = endpoint_ms
        spans.append(TimingSpan(name, offset, end - offset))
        offset = end
    spans += [TimingSpan("rest", offset, total_ms - offset)] if total_ms > offset else []
    spans += [TimingSpan(tool, total_ms - lead_ms, ms, is_call=True) for tool, lead_ms, ms in calls]
    return sorted(spans, key=lambda span: span.start_ms)
