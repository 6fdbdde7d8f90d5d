"""Packing and unpacking a bundle."""

import io
import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.deploy import bundle, ollama_server


@pytest.fixture(scope="module")
def bundle_bytes(tmp_path_factory):
    """A bundle of a synthetic cache."""
    paths = DataPaths(Path(), tmp_path_factory.mktemp("cache"))
    manifest = {"config": {"digest": "sha256:aa"}, "layers": [{"digest": "sha256:bb"}]}
    files = {
        "programs/ollama/installed": "",
        "programs/ollama/bin/ollama-1": "#!/bin/sh\necho ran",
        f"{ollama_server.MODELS_DIRECTORY}/manifests/registry.ollama.ai/library/Tiny/1b": json.dumps(
            manifest
        ),
        **{
            f"{ollama_server.MODELS_DIRECTORY}/blobs/sha256-{name}": name * 99
            for name in ("aa", "bb", "unused")
        },
    }
    for name, text in files.items():
        (paths.cache / name).parent.mkdir(parents=True, exist_ok=True)
        (paths.cache / name).write_text(text)
    (paths.cache / "programs/ollama/bin/ollama-1").chmod(0o755)
    (paths.cache / "programs/ollama/bin/ollama").symlink_to(paths.cache / "programs/ollama/bin/ollama-1")
    artifacts = [
        paths.cache / "programs/ollama",
        *ollama_server.list_model_files(paths, ollama_server.find_manifest(paths, "tiny:1b")),
    ]
    bundle.write_bundle(
        file := io.BytesIO(), {path.relative_to(paths.cache): path for path in artifacts}, "aarch64"
    )
    return file.getvalue()


@pytest.mark.system
def test_unpack_installs_executable_and_model_idempotently(bundle_bytes, tmp_path):
    assert len(bundle.unpack_bundle(io.BytesIO(bundle_bytes), tmp_path, "aarch64")) == 4
    assert subprocess.check_output(executable := tmp_path / "programs/ollama/bin/ollama") == b"ran\n"
    assert executable.resolve().is_relative_to(tmp_path)
    assert ollama_server.find_installed_model(DataPaths(Path(), tmp_path), "tiny:1b") == "tiny:1b"
    assert bundle.unpack_bundle(io.BytesIO(bundle_bytes), tmp_path, "aarch64") == []


@pytest.mark.unit
def test_bundle_for_another_architecture_is_rejected(bundle_bytes, tmp_path):
    with pytest.raises(AdminError, match="--machine x86_64"):
        bundle.unpack_bundle(io.BytesIO(bundle_bytes), tmp_path, "x86_64")


@pytest.mark.integration
@given(st.data())
def test_corrupt_bundle_is_rejected_or_unpacks_intact(bundle_bytes, tmp_path_factory, data):
    cache, offset = tmp_path_factory.mktemp("hub"), data.draw(st.integers(0, len(bundle_bytes) - 1))
    corrupt = bundle_bytes[:offset] + data.draw(
        st.sampled_from([b"", bytes([bundle_bytes[offset] ^ 0x55]) + bundle_bytes[offset + 1 :]])
    )
    (path := cache / "bundle.zip").write_bytes(corrupt)
    try:
        with path.open("rb") as file:
            bundle.unpack_bundle(file, cache, "aarch64")
    except AdminError:
        assert bundle.list_artifacts(cache) == []
    else:
        assert (cache / ollama_server.MODELS_DIRECTORY / "blobs/sha256-bb").read_text() == "bb" * 99


@pytest.mark.unit
@pytest.mark.parametrize(
    "links",
    [
        {"programs/x/out": "../../../.."},
        {"programs/x/out": "/"},
        {"programs/../../out": "x"},
        {"programs/x/up": "..", "programs/x/up/out": "x"},
    ],
)
def test_symlink_escaping_its_artifact_is_rejected(tmp_path, links):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("bundle.json", json.dumps({"format": 1, "machine": None, "links": links}))
    with pytest.raises(AdminError):
        bundle.unpack_bundle(file, tmp_path / "cache", "x86_64")
    assert [name for _, *names in os.walk(tmp_path) for group in names for name in group] == [
        "cache",
        "downloads",
    ]
