from functools import partial

import pytest

from tests.support.daemon_process import call_operation


@pytest.fixture
def call_admin(hub):
    """Calls an admin operation. Closes the pairing window on teardown."""
    yield partial(call_operation, hub)
    call_operation(hub, "close_pairing")
