import pytest

from gateway.core.errors import AdminError
from gateway.core.settings import Settings, load_settings

pytestmark = pytest.mark.unit


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "hearth.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "hearth.toml")

    return read


def test_missing_file_gives_defaults_without_cloud(tmp_path):
    assert load_settings(tmp_path / "absent.toml") == Settings()
    assert Settings().cloud is None


def test_utf8_bom_is_accepted_and_utf16_is_rejected(read):
    assert read('language = "zh"\r\n[server]\r\nport = 9000\r\n', "utf-8-sig").server.port == 9000
    with pytest.raises(AdminError, match="Save it again with the encoding UTF-8"):
        read('language = "zh"', "utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[server]\nprot = 1", "server.prot is not a setting. Did you mean server.port?"),
        ('[server]\nlanguage = "zh"', "Did you mean language?"),
        ("[server]\nport = 99999", "server.port: it must be less than or equal to 65535"),
        ("[server]\nport = 8443", "three different numbers"),
        ('[asr]\nengine = "kaldi"', "asr.engine: it must be 'whisper', 'vosk' or 'wyoming'"),
        ('timezone = "Europe/berlin"', 'timezone: use an IANA time zone, such as "Europe/Berlin"'),
        ('[cloud]\nurl = "api.openai.com"', "cloud.url: write a whole URL"),
        (
            '[cloud]\napi_key_env = "sk-abc123"',
            "cloud.api_key_env: give the name of the environment variable",
        ),
        ("cloud = true", "cloud is a section"),
        ("language = zh", "line 1"),
    ],
)
def test_error_names_key_and_remediation(read, text, message):
    with pytest.raises(AdminError) as raised:
        read(text)
    assert message in str(raised.value) and "sk-abc123" not in str(raised.value)


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/", "/v1/chat/completions", "/v1/chat/completions/"])
def test_url_variants_are_normalized(read, suffix):
    settings = read(
        f'[cloud]\nurl = "https://cloud.example{suffix}"\n[local]\nurl = "http://nas:11434{suffix}"'
    )
    assert (settings.cloud.url, settings.local.url) == ("https://cloud.example/v1", "http://nas:11434")


def test_custom_provider_path_is_preserved(read):
    assert (
        read('[cloud]\nurl = "https://g.example/v1beta/openai/"').cloud.url
        == "https://g.example/v1beta/openai"
    )
