"""Subtitles and segments through the `openai` SDK, for speech at known offsets."""

import re

import numpy as np
import openai
import pytest
from openai.types.audio import TranscriptionSegment

from gateway.locales.normalization import normalize_transcript
from gateway.pipeline.segments import TranscriptSegment
from gateway.speech.codecs import SAMPLE_RATE_HZ
from gateway.speech.segmentation import MAX_SEGMENT_CHUNKS, find_speech_spans
from gateway.transports.http.subtitles import format_srt, format_vtt
from tests.support import audio_samples

SENTENCES = [(2.0, "Please water the plants in the garden."), (4.0, "What is the capital of Australia?")]
TOLERANCE_SECONDS = 0.25


@pytest.fixture(scope="module")
def recording():
    """The WAV file, and the start, end and normalized text of each sentence."""
    samples, expected = audio_samples.make_silence(0), []
    for pause_seconds, text in SENTENCES:
        start = len(samples) / SAMPLE_RATE_HZ + pause_seconds
        samples = np.concatenate(
            [samples, audio_samples.make_silence(pause_seconds), audio_samples.synthesize_speech(text)]
        )
        times = (
            pytest.approx(seconds, abs=TOLERANCE_SECONDS)
            for seconds in (start, len(samples) / SAMPLE_RATE_HZ)
        )
        expected.append((*times, normalize_transcript(text)))
    return audio_samples.encode_file(np.concatenate([samples, audio_samples.make_silence(1.5)])), expected


@pytest.fixture
def transcribe_file(hub, device):
    with openai.OpenAI(base_url=f"{hub.url}/v1", api_key=device.token) as client:
        yield lambda data, **options: client.audio.transcriptions.create(
            model="whisper-1", file=("speech.wav", data), **options
        )


@pytest.mark.system
def test_verbose_json_has_segments_at_the_true_offsets(transcribe_file, recording):
    data, expected = recording
    result = transcribe_file(data, response_format="verbose_json", timestamp_granularities=["segment"])
    segments = [TranscriptionSegment.model_validate(item.to_dict()) for item in result.segments]
    assert [(item.start, item.end, normalize_transcript(item.text)) for item in segments] == expected
    assert result.text == " ".join(item.text for item in segments)


@pytest.mark.system
@pytest.mark.parametrize(("response_format", "prefix"), [("srt", "1\n"), ("vtt", "WEBVTT\n\n")])
def test_subtitle_cues_are_at_the_true_offsets(transcribe_file, recording, response_format, prefix):
    data, expected = recording
    subtitles = transcribe_file(data, response_format=response_format)
    cues = re.findall(r"00:00:(\S+) --> 00:00:(\S+)\n(.+)", subtitles.replace(",", "."))
    assert subtitles.startswith(prefix)
    assert [(float(start), float(end), normalize_transcript(text)) for start, end, text in cues] == expected


@pytest.mark.system
def test_silence_has_no_segments(transcribe_file):
    result = transcribe_file(
        audio_samples.encode_file(audio_samples.make_silence(2)), response_format="verbose_json"
    )
    assert (result.text, result.segments, result.duration) == ("", [], 2)


@pytest.mark.system
def test_word_timestamps_are_rejected(transcribe_file, recording):
    with pytest.raises(openai.BadRequestError, match="timestamp_granularities"):
        transcribe_file(
            recording[0], response_format="verbose_json", timestamp_granularities=["word", "segment"]
        )


@pytest.mark.unit
def test_cue_syntax():
    segments = [TranscriptSegment(59.9996, 61.25, "a < b")]
    assert format_srt(segments) == "1\n00:01:00,000 --> 00:01:01,250\na < b\n\n"
    assert format_vtt(segments) == "WEBVTT\n\n00:01:00.000 --> 00:01:01.250\na &lt; b\n\n"


@pytest.mark.unit
def test_continuous_speech_is_split_at_a_short_pause_and_loses_no_chunk():
    voiced = [True] * 200 + [False] * 5 + [True] * 2000
    spans = find_speech_spans(voiced, [float(item) for item in voiced])
    assert 200 <= spans[0].stop <= 205 and max(map(len, spans)) <= MAX_SEGMENT_CHUNKS
    assert [index for span in spans for index in span] == list(range(len(voiced)))
