from contextlib import closing

import pytest

from gateway.store.database import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "store.db", tmp_path / "key")) as store:
        yield store
