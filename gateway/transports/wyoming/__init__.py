"""Wyoming transport: ASR, TTS and conversation services for Home Assistant's Assist pipelines."""
