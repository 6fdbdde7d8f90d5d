"""Rescoring with Whisper, on Piper's speech."""

import pytest

from tests.support import audio_samples


@pytest.mark.system
def test_list_item_replaces_its_homophone_in_the_transcript(hub, device):
    audio = audio_samples.encode_file(audio_samples.make_utterance("Take the leeks off my garden list.", 0.3))
    assert "leeks" not in hub.transcribe_audio(device, audio).lower()
    hub.get_reply(device, "Add leeks to my garden list.")
    assert "leeks" in hub.transcribe_audio(device, audio).lower()
