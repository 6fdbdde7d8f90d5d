"""Installation on a machine without the required Python version."""

import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from gateway.core.paths import SERVICE_PREFIX
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.deploy import conda
from gateway.deploy.install import runtime_copy
from tests.support.daemon_process import CACHE_DIRECTORY

VERSION = (RESOURCE_DIRECTORY / ".python-version").read_text().strip()


def run_get_python(tmp_path, cache, python3):
    (tmp_path / "bin").mkdir(exist_ok=True)
    for name, script in {f"python{VERSION}": "exit 127", "python3": python3}.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "HEARTH_CACHE": str(cache)}
    return subprocess.run(
        [RESOURCE_DIRECTORY / "scripts/get-python"], env=variables, capture_output=True, text=True
    )


@pytest.mark.system
def test_missing_python_is_downloaded_once(tmp_path):
    python = run_get_python(tmp_path, CACHE_DIRECTORY, f'exec "{sys.executable}" "$@"').stdout.strip()
    assert Path(python).is_relative_to(CACHE_DIRECTORY.resolve())
    assert subprocess.check_output([python, "--version"], text=True).startswith(f"Python {VERSION}.")
    assert run_get_python(tmp_path, CACHE_DIRECTORY, "exit 1").stdout.strip() == python


@pytest.mark.unit
def test_script_calls_existing_conda_function():
    """With a cached Python, the download test does not reach this call."""
    [name] = re.findall(r"\bconda\.(\w+)\(", (RESOURCE_DIRECTORY / "scripts/get-python").read_text())
    assert hasattr(conda, name)


@pytest.mark.system
def test_failed_download_prints_remediation(tmp_path):
    failed = run_get_python(tmp_path, tmp_path / "cache", "exit 1")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert f"put python{VERSION} on the PATH" in failed.stderr


@pytest.mark.unit
@pytest.mark.parametrize("is_bundled", [True, False])
def test_service_uses_ca_bundle_of_hidden_interpreter(tmp_path, monkeypatch, is_bundled):
    (base := tmp_path / "python").mkdir()
    (ca_bundle := (base if is_bundled else tmp_path) / "ca.pem").write_text("certificates")
    (base / "cert.pem").symlink_to(ca_bundle)
    paths = ssl.get_default_verify_paths()._replace(openssl_cafile=str(base / "cert.pem"))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.setattr(sys, "base_prefix", str(base))
    monkeypatch.setattr(runtime_copy, "is_interpreter_private", lambda: True)
    configured = Path(runtime_copy.copy_ca_bundle(tmp_path / "staging")["SSL_CERT_FILE"])
    assert (
        tmp_path / "staging" / configured.relative_to(SERVICE_PREFIX) if is_bundled else configured
    ).read_text() == "certificates"
    assert not configured.is_relative_to(base)
