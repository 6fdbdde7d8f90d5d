"""TTS text normalization, through the CLI and the running hub."""

import json
import re

import pytest


@pytest.mark.integration
@pytest.mark.parametrize(
    ("language", "lines", "expected"),
    [
        ("en", "It is **$18.40**[1].\n\nSay 你好\n", ["It is eighteen dollars forty.", "", "Say nǐ hǎo"]),
        ("zh", "-5度\n请拨打110。\n", ["零下五度", "请拨打幺幺零。"]),
    ],
)
def test_explain_prints_tts_text_without_any_model(create_hub, tmp_path, language, lines, expected):
    hub = create_hub(language=language, env={"HEARTH_CACHE": str(tmp_path / "empty_cache")})
    output = hub.run("explain", "--tts", "--json", input=lines).stdout
    assert list(map(json.loads, output.splitlines())) == [{"tts_text": words} for words in expected]


@pytest.mark.system
def test_synthesized_notation_is_transcribed_with_its_meaning(hub, device):
    body = {"input": "Add 1/2 cup of milk, and wait 10-12 minutes.", "response_format": "wav"}
    audio = hub.http.post("/v1/audio/speech", json=body, headers=device.headers).content
    transcript = hub.transcribe_audio(device, audio).lower()
    assert "half a cup" in transcript
    assert re.search("(10|ten)( to |-)(12|twelve) minutes", transcript)
