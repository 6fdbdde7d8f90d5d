"""Word errors on recordings of people."""

from jiwer import process_words
from whisper_normalizer.english import EnglishTextNormalizer

from bench.audio_clips import add_noise, load_noise, load_recordings
from bench.report import print_rate
from bench.speech.clips import CAFE_NOISE, CONDITIONS, SNR_DB

normalize_words = EnglishTextNormalizer()  # Whisper's: case, punctuation, spelling and numbers


def measure_word_errors(hub, options):
    def transcribe_in_session(clip):
        with hub.open_session() as session:
            return transcribe_clip(session.client, clip)

    for set_name in ("commands", "librispeech"):
        clips, references = zip(*load_recordings(options.data, set_name)[: options.count], strict=True)
        for condition in options.conditions:
            audio = add_cafe_noise(options.data, clips) if condition == "noise" else clips
            transcripts = options.pool.map(transcribe_in_session, audio)
            print_rate(
                f"Word errors, `{set_name}`, {CONDITIONS[condition]}",
                *count_word_errors(references, transcripts),
            )


def add_cafe_noise(data_directory, clips):
    noise = load_noise(data_directory, CAFE_NOISE)
    return [add_noise(clip, noise, SNR_DB, seed) for seed, clip in enumerate(clips)]


def count_word_errors(references, transcripts):
    """Return the number of errors, and of words in `references`."""
    result = process_words(list(map(normalize_words, references)), list(map(normalize_words, transcripts)))
    return result.substitutions + result.deletions + result.insertions, sum(map(len, result.references))


def transcribe_clip(client, samples):
    """Sends faster than real time, and cancels the turn at the transcript."""
    client.start()
    client.stream_audio(samples)
    client.stop()
    response = client.receive_response(until=["transcript", "error"])
    if response.transcript:
        client.send("cancel")
        client.receive_response()
    return response.transcript
