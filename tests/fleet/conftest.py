import pytest

from gateway.app.bootstrap import open_container
from gateway.core.clock import Clock
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings


@pytest.fixture
def open_store(tmp_path, clock):
    """A function that opens a container on the test's store, with its clock."""
    return lambda: open_container(DataPaths(tmp_path, tmp_path), Settings(), {Clock: clock})
