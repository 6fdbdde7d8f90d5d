"""Engine discovery: an engine is one module and a catalogue entry."""

import sys
from types import SimpleNamespace

import pytest

from gateway.core import model_catalogue
from gateway.core.errors import HearthError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.speech.engines import EngineLoader, ModelLoadError

pytestmark = pytest.mark.unit


@pytest.fixture
def create_loader(tmp_path, monkeypatch):
    """Registers the ASR engine and the TTS engine `example`, each with one model."""
    for package, kind in (("asr", "example"), ("tts", "voice")):
        fields = {"source": "", "revision": "", "licence": "", "files": ()}
        entry = model_catalogue.CatalogueEntry(name=package, kind=kind, engine="example", **fields)
        monkeypatch.setitem(model_catalogue.load_catalogue(), entry.name, entry)
        module = SimpleNamespace(load_engine=lambda path, language: [path.name, language])
        monkeypatch.setitem(sys.modules, f"gateway.speech.{package}.example", module)
        (tmp_path / "models" / entry.name).mkdir(parents=True)
    settings = Settings.model_validate({"voice": {"en": "tts"}})
    settings = settings.model_copy(update={"asr": settings.asr.model_copy(update={"engine": "example"})})
    return lambda *corrupt_models: EngineLoader(DataPaths(tmp_path, tmp_path), settings, corrupt_models)


def test_engine_is_loaded_from_module_named_in_catalogue(create_loader):
    loader = create_loader()
    assert "example" in model_catalogue.list_asr_engines()
    assert (loader.load_asr("en"), loader.load_tts("en")) == (["asr", "en"], ["tts", "en"])


def test_multilingual_asr_model_is_loaded_once(create_loader):
    loader = create_loader()
    assert loader.load_asr("en") is loader.load_asr("zh")


def test_missing_or_corrupt_model_is_reported(create_loader, tmp_path):
    with pytest.raises(HearthError, match='No TTS model is installed for "zh"'):
        create_loader().load_tts("zh")
    with pytest.raises(ModelLoadError, match="checksum mismatch"):
        create_loader(tmp_path / "models/asr").load_asr("en")
