"""ASR and TTS on a Wyoming server on the LAN, with the built-in engines as the fallback."""
