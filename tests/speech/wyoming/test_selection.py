"""The Wyoming engines' settings, and their choice of a server's model and voice."""

import pytest
from pydantic import ValidationError

from gateway.core.settings import Settings
from gateway.speech.wyoming.client import WyomingError
from gateway.speech.wyoming.info import Info, Selection, select_model, select_voice
from tests.support.wyoming_server import build_info

pytestmark = pytest.mark.unit

PIPER_VOICES = {
    "amy": ["en_US"],
    "ljspeech": ["en_US"],
    "alba": ["en_GB"],
    "chaowen": ["zh_CN"],
    "huayan": ["zh_CN"],
}


def parse_info(models=(), voices=(), **options):
    return Info.model_validate(build_info(dict(models), dict(voices), **options).event().data)


@pytest.mark.parametrize("section", ["asr", "voice"])
def test_invalid_url_is_rejected_with_its_cause(section):
    for url, message in {
        None: "set url to the address of the Wyoming server",
        "192.168.1.20:10300": "write a whole URL",
        "http://192.168.1.20:10300": "write a whole URL",
        "tcp://192.168.1.20:99999": "write a whole URL",
        "tcp://192.168.1.20": "write a host and a port",
        "tcp://192.168.1.20:10300/asr": "with no path",
        "tcp://203.0.113.9:10300": "local network, which 203.0.113.9 is not",
    }.items():
        with pytest.raises(ValidationError, match=message):
            Settings.model_validate({section: {"engine": "wyoming", "url": url}})


def test_url_is_used_only_by_wyoming_engine():
    for url in ("tcp://gpu.local:10300", "tcp://[fd00::2]:10300", "tcp://10.0.0.2:1"):
        asr = Settings.model_validate({"asr": {"engine": "wyoming", "url": url, "fallback": "vosk"}}).asr
        assert (asr.server_url, asr.builtin_engine) == (url, "vosk")
    asr = Settings.model_validate({"asr": {"engine": "whisper", "url": url, "fallback": "vosk"}}).asr
    assert (asr.server_url, asr.builtin_engine) == (None, "whisper")


def test_model_is_selected_by_language_and_name():
    info = parse_info({"parakeet": ["en"], "sensevoice": ["zh-HK", "zh-CN", "en"], "unlabelled": []})
    assert select_model(info, "en", None) == Selection("parakeet", "en")
    assert select_model(info, "zh", None) == Selection("sensevoice", "zh-CN")
    assert select_model(info, "en", "sensevoice") == Selection("sensevoice", "en")
    assert select_model(info, "zh", "unlabelled") == Selection("unlabelled", "zh")


def test_unusable_asr_server_is_rejected_with_its_cause():
    for info, name, message in (
        (Info(), None, "no ASR service"),
        (parse_info({"gigaam": ["ru"]}), None, 'no model for the language "en"'),
        (parse_info({"base": ["en"]}), "large", "no model 'large' .* It offers 'base'"),
        (parse_info({"base": ["en"]}, requires_external_vad=False), None, "--vad-endpointing"),
    ):
        with pytest.raises(WyomingError, match=message):
            select_model(info, "en", name)


@pytest.mark.parametrize(
    ("voices", "language", "is_hub_language", "name", "expected"),
    [
        (PIPER_VOICES, "en", True, None, None),
        (PIPER_VOICES, "en", True, "alba", "alba"),
        (PIPER_VOICES, "en", False, None, "amy"),
        (PIPER_VOICES, "zh", False, None, "huayan"),
        (PIPER_VOICES, "zh", True, None, "huayan"),
        ({"chaowen": ["zh_CN"]}, "zh", True, None, None),
    ],
)
def test_default_voice_is_used_only_for_its_probable_language(
    voices, language, is_hub_language, name, expected
):
    info = parse_info(voices=voices)
    voice = select_voice(info, language, name, builtin_name="huayan", is_hub_language=is_hub_language)
    assert (voice and voice.name) == expected


def test_voice_of_another_language_is_rejected():
    with pytest.raises(WyomingError, match=r"""no voice 'amy' for the language "zh"\. It offers 'chaowen'"""):
        select_voice(parse_info(voices=PIPER_VOICES), "zh", "amy", builtin_name="", is_hub_language=True)
