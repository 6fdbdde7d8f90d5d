"""Decides when to synthesize how much of a streamed reply, from the rates of the LLM and the TTS engine.

No I/O. There are two states.

- Buffering, while no audio is playing: start as soon as a chunk's audio would last until the next is ready.
- Playing: wait for the end of the sentence, as long as there is still time to synthesize it.

If the LLM stalls, as it does during a tool call, the words so far are spoken in either state.
"""

import math

from gateway.core.clock import Clock
from gateway.speech.tts.streaming import SynthesisCost
from gateway.speech.tts.text_chunker import Boundary, SplitPoint, TextChunk, TextChunker, count_letters

LETTERS_PER_SECOND = 17  # of speech; the voices are slightly slower
CLAUSE_END_SECONDS = 0.25  # the lengthened last syllable of a clause, and its pause
SENTENCE_END_TIMEOUT_SECONDS = 0.1  # only the next token shows whether a full stop ends the sentence
# The LLM has stalled after this time without text, or the time that it needs for these letters if longer.
MIN_STALL_SECONDS, STALL_LETTERS = 1.0, 20
MIN_WAIT_SECONDS = 0.01  # a shorter wait gains no token
UNDERRUN_MARGIN_SECONDS = 0.2  # for a running executor job and the network
# The text that the next chunk needs, by the weakest boundary at which the engine can stop.
NEXT_CHUNK_LETTERS = {Boundary.WORD: 20, Boundary.CLAUSE: 50}
SLOW_LLM_HORIZON_LETTERS = 80  # an LLM that is slower than speech gets a lead that lasts this long
MAX_LEAD_LETTERS = 60  # bounds the wait for the first audio if no lead would suffice
FIRST_CHUNK_BUDGET_SECONDS = 0.15  # the synthesis time that is spent on avoiding a split
MIN_LIMIT_LETTERS = 40  # a shorter chunk saves too little time to justify another split


class ChunkScheduler:
    def __init__(self, chunker: TextChunker, min_boundary: Boundary, speed: float, clock: Clock) -> None:
        self._chunker, self._min_boundary, self._clock = chunker, min_boundary, clock
        self._seconds_per_spoken_letter = 1 / (LETTERS_PER_SECOND * speed)
        self._first_text_at = self._last_text_at = self._underrun_at = -math.inf
        self._generated_letters = 0  # after the first text

    def add_text(self, text: str) -> None:
        self._last_text_at = self._clock.get_monotonic()
        if self._first_text_at == -math.inf:
            self._first_text_at = self._last_text_at
        else:
            self._generated_letters += count_letters(text)
        self._chunker.add_text(text)

    def record_audio(self, duration_seconds: float) -> None:
        self._underrun_at = max(self._underrun_at, self._clock.get_monotonic()) + duration_seconds

    def get_slack_seconds(self) -> float:
        """Return the time within which the next audio is due."""
        return max(0, self._underrun_at - UNDERRUN_MARGIN_SECONDS - self._clock.get_monotonic())

    def get_timeout_seconds(self, cost: SynthesisCost) -> float | None:
        """Return the time after which `pop_chunk` may return a chunk even without more text."""
        return self._get_wait_seconds(cost) or self._get_seconds_until_stall() or None

    def pop_chunk(self, cost: SynthesisCost) -> TextChunk | None:
        """Return the chunk to synthesize now, if any."""
        is_complete = bool(self._chunker.list_split_points(Boundary.SENTENCE))
        if not is_complete and self._get_wait_seconds(cost):
            return None
        points = self._chunker.list_split_points(self._min_boundary)
        if self._clock.get_monotonic() < self._underrun_at:
            budget_seconds = self.get_slack_seconds() - cost.fixed_seconds
        else:
            sufficient_points = [point for point in points if self._covers_next_chunk(point, cost)]
            points = sufficient_points or (points[-1:] if is_complete else [])
            budget_seconds = FIRST_CHUNK_BUDGET_SECONDS
        if not (points or self._get_seconds_until_stall()):
            points = self._chunker.list_split_points(Boundary.WORD)
        if not points:
            return None
        max_letters = max(MIN_LIMIT_LETTERS, budget_seconds / cost.seconds_per_character)
        return self._chunker.pop_chunk(_select_point(points, max_letters))

    def _get_wait_seconds(self, cost: SynthesisCost) -> float:
        """Return how long an unfinished sentence can wait for more text, or 0 if it is due."""
        wait_seconds = self.get_slack_seconds() - cost.estimate_latency(self._chunker.letter_count)
        if self._chunker.may_end_sentence:
            timeout_at = self._last_text_at + SENTENCE_END_TIMEOUT_SECONDS
            wait_seconds = max(wait_seconds, timeout_at - self._clock.get_monotonic())
        return wait_seconds if wait_seconds > MIN_WAIT_SECONDS else 0

    def _get_seconds_until_stall(self) -> float:
        """Return 0 once the LLM has paused for longer than its rate explains."""
        timeout_seconds = max(MIN_STALL_SECONDS, STALL_LETTERS * self._estimate_llm_seconds_per_letter())
        seconds = self._last_text_at + timeout_seconds - self._clock.get_monotonic()
        return seconds if seconds > MIN_WAIT_SECONDS else 0

    def _covers_next_chunk(self, point: SplitPoint, cost: SynthesisCost) -> bool:
        """Return whether playback that starts with the text up to `point` would continue without a gap.

        After a sentence, a longer pause is not a gap.
        """
        if point.boundary == Boundary.SENTENCE or point.letter_count >= MAX_LEAD_LETTERS:
            return True
        llm_seconds_per_letter = self._estimate_llm_seconds_per_letter()
        next_letters, duration = NEXT_CHUNK_LETTERS[self._min_boundary], self._estimate_duration(point)
        missing_letters = max(0, point.letter_count + next_letters - self._chunker.letter_count)
        # Both count from the first audio. The LLM and the engine run concurrently.
        text_ready_at = missing_letters * llm_seconds_per_letter - cost.estimate_latency(point.letter_count)
        engine_idle_at = duration * cost.real_time_factor
        next_audio_at = max(text_ready_at, engine_idle_at) + cost.estimate_latency(next_letters)
        lag_per_letter = max(0, llm_seconds_per_letter - self._seconds_per_spoken_letter)
        return duration >= next_audio_at + SLOW_LLM_HORIZON_LETTERS * lag_per_letter + UNDERRUN_MARGIN_SECONDS

    def _estimate_llm_seconds_per_letter(self) -> float:
        if self._chunker.is_closed or not self._generated_letters:
            return 0
        return (self._last_text_at - self._first_text_at) / self._generated_letters

    def _estimate_duration(self, point: SplitPoint) -> float:
        pause_seconds = CLAUSE_END_SECONDS if point.boundary == Boundary.CLAUSE else 0
        return point.letter_count * self._seconds_per_spoken_letter + pause_seconds


def _select_point(points: list[SplitPoint], max_letters: float) -> SplitPoint:
    """Return the last of the strongest boundaries within `max_letters`, or else the first point."""
    in_range = [point for point in points if point.letter_count <= max_letters] or points[:1]
    # A chunk that ends in the first third would not cover the synthesis of the rest.
    candidates = [point for point in in_range if point.offset * 3 > in_range[-1].offset]
    return max(candidates, key=lambda point: (point.boundary, point.offset))
