"""One minute of audio in real time. A separate file lets it run in parallel with other tests."""

import pytest

from tests.support import audio_samples
from tests.support.xiaozhi_simulator import MAX_QUEUED_PACKETS, PACKET_SECONDS, XiaozhiSimulator

pytestmark = pytest.mark.integration


SENTENCE = "The old ferry crossed the wide grey river once more before the evening came. "


def test_one_minute_reply_drops_no_packet(hub, device, fake_ollama):
    fake_ollama.script = [[*[SENTENCE] * 13, "And that is the end of the story."]]
    with XiaozhiSimulator.from_device(hub, device, "manual", lag_seconds=0.03) as simulator:
        simulator.start_utterance("Tell me a story.")
        simulator.wait_until(lambda: simulator.responses and simulator.responses[0].stop, 300)
        response = simulator.wait_for_response()
    assert len(response.packets) * PACKET_SECONDS >= 60
    assert simulator.dropped_packets == 0
    assert simulator.max_queue_depth < MAX_QUEUED_PACKETS
    assert simulator.state == "idle"
    assert "end of the story" in hub.transcribe_audio(
        device, audio_samples.encode_file(response.samples[-3 * 16000 :])
    )
