"""The /metrics endpoint: authentication and values."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon_process import call_operation
from tests.support.fake_servers import HttpStatus
from tests.support.voice_clients import WebSocketClient

pytestmark = pytest.mark.integration


def build_auth_header(token):
    return {"Authorization": f"Bearer {token}"}


def test_metrics_require_dedicated_token(hub, device):
    def get_status(token, path="/metrics"):
        return hub.http.get(path, headers=token and build_auth_header(token)).status_code

    old, new = (hub.run_json("metrics", "token")["token"] for _ in range(2))
    assert [get_status(token) for token in (None, device.token, old, new)] == [401, 401, 401, 200]
    assert get_status(new, "/v1/models") == 401 and new not in hub.run("metrics", "status").stdout + hub.log
    assert not call_operation(hub, "delete_metrics_token")["enabled"] and get_status(new) == 401


def test_metrics_count_turns_and_contain_no_personal_data(hub, device, fake_ollama):
    token = call_operation(hub, "create_metrics_token")["token"]

    def read_samples():
        text = hub.http.get("/metrics", headers=build_auth_header(token)).text
        assert not re.search(f"member|giraffe|{device.id}", text)
        families = text_string_to_metric_families(text)
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }

    before = read_samples()
    fake_ollama.script = [["A giraffe."], HttpStatus(500)]
    with WebSocketClient(hub, device) as client:
        for _ in range(2):
            client.run_text_turn("Tell me a joke", speak=False)
        after = read_samples()
    for counter in (
        ("hearth_turns_total", "done", "chat"),
        ("hearth_turn_failures_total", "model_unavailable"),
        ("hearth_stage_seconds_count", "chat", "first_token"),
    ):
        assert after[counter] == before.get(counter, 0) + 1
    assert after["hearth_connections", "websocket"] >= 1
    assert all(after[name,] > 0 for name in ("process_resident_memory_bytes", "hearth_store_bytes"))
