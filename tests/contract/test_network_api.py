"""OpenAPI, which holds the schema of each wire message, the messages as they are sent, and the metrics."""

import threading
from collections import defaultdict

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.contract.snapshot import assert_matches_snapshot, get_shape, strip_keywords
from tests.support.audio_samples import make_utterance
from tests.support.daemon_process import call_operation
from tests.support.fake_servers import HttpStatus, make_tool_call
from tests.support.gate import gate_reply
from tests.support.voice_clients import MqttClient, WebSocketClient

pytestmark = pytest.mark.integration

SENSOR = {"name": "read_humidity", "description": "Read the humidity", "kind": "sensor"}


def test_openapi_document_is_unchanged(hub, device):
    document = hub.http.get("/v1/openapi.json", headers=device.headers).json()
    del document["info"]["version"]
    assert_matches_snapshot("openapi.json", strip_keywords(document, "description", "summary"))


@pytest.mark.parametrize(
    ("transport", "client_class"), [("websocket", WebSocketClient), ("mqtt", MqttClient)]
)
def test_server_messages_are_unchanged(hub, device, fake_ollama, fake_cloud, transport, client_class):
    call_operation(hub, "rename_device", name=device.id, new_name=f"{transport}probe")
    messages = []
    with client_class(hub, device).disable_pacing(tools=[SENSOR]) as client:

        def receive_until(message_type):
            messages.extend(client.receive_response(until=[message_type, "done", "error"]).messages)
            assert messages[-1]["type"] == message_type, messages[-3:]
            return messages[-1]

        fake_ollama.script = [["Because of the air."]] * 3
        messages += client.run_push_to_talk_turn(make_utterance("Why is the sky blue?", 0.2)).messages
        fake_ollama.script = [HttpStatus(500)]
        messages += client.run_text_turn("Tell me a joke", speak=False).messages

        filler_received = threading.Event()
        fake_cloud.script = [
            gate_reply(filler_received, make_tool_call(f"{transport}probe_read_humidity", {}))
        ]
        client.send("text", text="Ask the cloud to read the humidity", turn="tool")
        receive_until("holding")
        filler_received.set()
        assert receive_until("done")["listen"]  # the confirmation prompt
        client.send("played", ms=600_000)
        client.send("text", text="Yes", turn="confirmation", speak=False)
        client.send("result", id=receive_until("call")["id"], message="40%")
        receive_until("done")
        messages += client.run_text_turn("Stop", speak=False).messages

        messages += client.run_text_turn("Set a timer", speak=False).messages
        messages += client.run_text_turn("One second", speak=False).messages
        client.send("ack", id=receive_until("announce")["id"])
        receive_until("done")

        client.start("wake")
        client.stream_audio(make_utterance(1, "Hey Jarvis, tell me a story about"))
        receive_until("listening")
        client.send("cancel")
        receive_until("done")
    messages_by_type = defaultdict(list)
    for message in messages:
        # The stages are in the snapshot of the metrics.
        messages_by_type[message["type"]].append(message | ({"timings": {}} if "timings" in message else {}))
    shapes = {message_type: get_shape(*group) for message_type, group in messages_by_type.items()}
    assert_matches_snapshot(f"messages_{transport}.json", shapes)


def test_metric_names_and_labels_are_unchanged(hub, device, fake_ollama):
    headers = {"Authorization": f"Bearer {call_operation(hub, 'create_metrics_token')['token']}"}
    with WebSocketClient(hub, device).disable_pacing() as client:
        client.start("auto")
        client.stream_audio(make_utterance("Why is the sky blue?", 2))
        assert client.receive_response().last_message["route"] == "chat"
        text = hub.http.get("/metrics", headers=headers).text
    metrics = {}
    for family in text_string_to_metric_families(text):
        if family.name.startswith("hearth_"):
            labels = {name: "any" for sample in family.samples for name in sample.labels}
            for name in labels.keys() & {"stage", "code", "le"}:  # the others' values depend on the traffic
                labels[name] = " ".join(sorted({sample.labels.get(name, "") for sample in family.samples}))
            metrics[family.name] = {"type": family.type, "labels": labels}
    assert_matches_snapshot("metrics.json", metrics)
