import pytest

from gateway.core.errors import AdminError
from gateway.core.model_catalogue import locate_asr_model
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings

pytestmark = pytest.mark.unit


@pytest.fixture
def locate_models(tmp_path):
    """Return a function that names the English and the Mandarin model of an English hub."""
    (tmp_path / "custom").mkdir()

    def locate_model(asr, **options):
        paths, settings = (
            DataPaths(tmp_path, tmp_path),
            Settings.model_validate({"asr": {"engine": "whisper"} | asr}),
        )
        return [locate_asr_model(paths, settings, code, **options).name for code in ("en", "zh")]

    return locate_model


@pytest.mark.parametrize(
    ("asr", "expected"),
    [
        ({}, ["whisper-base", "whisper-small"]),
        ({"model": "whisper-base"}, ["whisper-base", "whisper-base"]),
        ({"model": "whisper-tiny.en"}, ["whisper-tiny.en", "whisper-small"]),
        ({"model": "custom"}, ["custom", "custom"]),
        ({"model": "custom", "language_models": {"zh": "whisper-base"}}, ["custom", "whisper-base"]),
        ({"engine": "vosk"}, ["vosk-small-en-us", "vosk-small-cn"]),
        ({"engine": "vosk", "model": "custom"}, ["custom", "vosk-small-cn"]),
        ({"engine": "vosk", "language_models": {"zh": "custom"}}, ["vosk-small-en-us", "custom"]),
    ],
)
def test_each_language_gets_an_asr_model_that_supports_it(locate_models, asr, expected):
    assert locate_models(asr) == expected


def test_installed_model_is_used_until_the_default_is_installed(locate_models, tmp_path):
    (tmp_path / "models/whisper-base").mkdir(parents=True)
    assert locate_models({}) == ["whisper-base", "whisper-base"]
    assert locate_models({}, allow_substitute=False) == ["whisper-base", "whisper-small"]
    assert locate_models({"model": "whisper-small"}) == ["whisper-small", "whisper-small"]
    (tmp_path / "models/whisper-small").mkdir()
    assert locate_models({}) == ["whisper-base", "whisper-small"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("whisper-base.en", "does not support this language"), ("vosk-small-cn", "is neither a directory nor")],
)
def test_unsuitable_model_for_a_language_is_rejected(locate_models, name, message):
    with pytest.raises(AdminError, match=f'asr.language_models.zh: "{name}" {message}'):
        locate_models({"language_models": {"zh": name}})
