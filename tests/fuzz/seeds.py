"""Valid messages of each protocol, as seeds for mutation."""

SCHEMA = {"type": "object", "properties": {"level": {"type": "integer", "minimum": 0}}, "required": ["level"]}
TOOL = {"name": "set_level", "description": "Set it", "kind": "actuator", "parameters": SCHEMA}
PCM = {"rate": 16000, "width": 2, "channels": 1}

CLIENT_MESSAGES = [
    {"type": "hello", "codecs": ["opus"], "abilities": ["echo_cancellation"], "rate": 8000, "buffer_ms": 500},
    {"type": "hello", "tools": [TOOL]},
    {"type": "status", "battery": 50, "firmware": "1.0", "hardware": "board"},
    {"type": "start", "turn": "a", "mode": "push", "codec": "pcm16", "rate": 16000},
    {"type": "start", "turn": 7, "mode": "auto", "codec": "opus"},
    {"type": "stop", "turn": "a", "frames": 2},
    {"type": "cancel", "turn": 7},
    {"type": "text", "turn": "b", "text": "What time is it?", "speak": False},
    {"type": "played", "turn": "b", "ms": 100},
    {"type": "ack", "id": "a1"},
    {"type": "result", "id": "c1", "status": "ok", "message": "Done", "diagnosis": ""},
]
MCP_TOOL = {"name": "self.lamp.stop", "description": "Stop it", "inputSchema": SCHEMA}
XIAOZHI = [
    {"type": "hello", "version": 1, "features": {"mcp": True}, "audio_params": {"format": "opus"}},
    {"type": "listen", "state": "start", "mode": "manual"},
    {"type": "listen", "state": "stop"},
    {"type": "listen", "state": "detect", "text": "Stop"},
    {"type": "abort", "reason": "wake_word_detected"},
    {"type": "mcp", "payload": {"id": 2, "result": {"tools": [MCP_TOOL], "nextCursor": ""}}},
    {"type": "mcp", "payload": {"id": 2, "result": {"content": [{"text": "a"}]}, "error": {"message": "b"}}},
]
WYOMING = [
    {"type": "ping", "data": {"text": "a"}},
    {"type": "transcribe", "data": {"language": "en-GB"}},
    {"type": "audio-start", "data": PCM},
    {"type": "audio-chunk", "data": PCM, "data_length": 0, "payload_length": 0},
    {"type": "transcript", "data": {"text": "What time is it?", "context": {"conversation_id": "a"}}},
    {"type": "synthesize", "data": {"text": "Hi", "voice": {"name": "en", "language": "en"}}},
    {"type": "synthesize-start", "data": {"voice": {"name": "en"}}},
]
JSON_BODIES = {
    "/v1/chat/completions": {
        "model": "any",
        "stream": False,
        "stream_options": {"include_usage": True},
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"text": "Hi"}]},
        ],
    },
    "/v1/audio/speech": {"input": "Hi", "response_format": "pcm", "speed": 4},
    "/v1/firmware": {
        "hardware": "fuzzed",
        "version": "1",
        "sequence": 1,
        "failed": {"rollout": "a", "reason": ""},
    },
    "/d/TOKEN/v1/xiaozhi/ota/": {
        "application": {"version": "1.0"},
        "board": {"type": "fuzzed", "name": "fuzzed", "ssid": "home", "rssi": -50},
    },
    "/pair/commit": {"commitment": "ab" * 32, "name": "a", "hardware": "b", "firmware": "c"},
    "/pair/reveal": {"ticket": "ab" * 16, "nonce": "ab" * 32},
    "/pair/redeem": {"secret": "ab" * 6, "nonce": "ab" * 32, "name": "a"},
    "/pair/token": {"id": "d1", "key": "ab"},
}
