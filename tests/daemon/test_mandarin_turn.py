"""Spoken Mandarin turns, from audio to the executed command and its spoken reply."""

import shutil
import subprocess

import pytest

from gateway.speech.codecs import decode_file
from tests.support.audio_samples import make_utterance
from tests.support.external_processes import require_or_skip
from tests.support.voice_clients import WebSocketClient

# Whisper recognizes little of eSpeak's Mandarin. This is one of the few sentences that it does.
TIMER_PINYIN = "she4zhi4 wu3 fen1zhong1 de5 ji4shi2qi4."


@pytest.fixture
def client(hub, request):
    device = hub.add_device("--person", request.node.name[:40], "--language", "zh")
    with WebSocketClient(hub, device).disable_pacing() as connected:
        yield connected


@pytest.mark.system
def test_whisper_turn_sets_timer_and_speaks_even_without_mandarin_voice(client):
    require_or_skip(shutil.which("espeak-ng"), "espeak-ng")
    command = ["espeak-ng", "-v", "cmn-latn-pinyin", "-s", "150", "--stdout", TIMER_PINYIN]
    response = client.run_push_to_talk_turn(decode_file(subprocess.check_output(command), 10))
    assert response.last_message.get("route") == "command", response.messages
    assert "5分钟" in response.reply and response.samples.any()
    assert "已取消" in client.run_text_turn("取消计时器", speak=False).reply


@pytest.mark.integration
def test_homophones_and_traditional_characters_are_corrected(client):
    for transcript, expected in [
        ("把牛奶加到购物轻单", "把牛奶加到购物清单"),
        ("取消所有脑中", "取消所有闹钟"),
        ("記一下車停在三樓", "记一下车停在三楼"),
    ]:
        response = client.run_push_to_talk_turn(make_utterance(transcript))
        assert (response.transcript, response.last_message.get("route")) == (expected, "command")
