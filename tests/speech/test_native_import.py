"""A wheel whose shared library dependency is missing, as libatomic can be for Vosk on aarch64."""

import ctypes
import re
import sys
from pathlib import Path

import pytest

from gateway.core.errors import AdminError
from gateway.speech.asr.vosk import import_with_library

pytestmark = pytest.mark.integration


def test_missing_library_names_its_package_unless_the_interpreter_has_a_copy(tmp_path, monkeypatch):
    (tmp_path / "native_wheel.py").write_text('import ctypes\nlibrary = ctypes.CDLL("libfake.so.1")\n')
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    with pytest.raises(AdminError, match=r"libfake\.so\.1.*apt install libfake1"):
        import_with_library("native_wheel", "libfake.so.1", "libfake1")

    # A real shared object with that SONAME, in a directory that the loader does not search.
    ctypes.CDLL("libutil.so.1")
    template = Path(re.search(r"/\S+/libutil\S+", Path("/proc/self/maps").read_text())[0])
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libfake.so.1").write_bytes(template.read_bytes().replace(b"libutil.so", b"libfake.so"))
    assert import_with_library("native_wheel", "libfake.so.1", "libfake1").library
