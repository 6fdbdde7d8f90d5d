import hashlib
import random

import pytest

from gateway.core.errors import AdminError
from gateway.deploy.download import download_file
from tests.support import fake_servers

pytestmark = pytest.mark.integration

CONTENT = random.Random(0).randbytes(300_000)
CHECKSUM = "sha256:" + hashlib.sha256(CONTENT).hexdigest()


class FlakyFileServer(fake_servers.ScriptedServer):
    """Disconnects after 100,000 bytes of each response if it supports ranges."""

    supports_ranges, status = True, 206

    def handle_request(self, handler, raw, body):
        start = int(handler.headers["Range"][6:-1]) if self.supports_ranges else 0
        self.requests.append(start)
        fake_servers.send_headers(handler, self.status, {"Content-Length": str(len(CONTENT) - start)})
        handler.wfile.write(CONTENT[start : start + 100_000] if self.supports_ranges else CONTENT)


@pytest.fixture
def server():
    yield (server := FlakyFileServer())
    server.close()


def test_download_resumes_after_disconnect_and_is_not_repeated(server, tmp_path):
    for _ in range(2):
        download_file(server.url, tmp_path / "model", len(CONTENT), CHECKSUM)
    assert (tmp_path / "model").read_bytes() == CONTENT
    assert server.requests == [0, 100_000, 200_000]


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_corrupt_partial_file_is_replaced(server, tmp_path, supports_ranges):
    server.supports_ranges, server.status = supports_ranges, 206 if supports_ranges else 200
    (tmp_path / "model.part").write_bytes(bytes(5000))
    download_file(server.url, tmp_path / "model", len(CONTENT), CHECKSUM)
    assert (tmp_path / "model").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("status", "cause"), [(206, "does not match its sha256 checksum"), (404, "HTTP status 404")]
)
def test_mismatched_or_missing_file_is_not_installed(server, tmp_path, status, cause):
    server.status = status
    with pytest.raises(AdminError, match=cause):
        download_file(server.url, tmp_path / "model", len(CONTENT), "sha256:" + "0" * 64)
    assert not (tmp_path / "model").exists()
