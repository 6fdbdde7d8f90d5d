"""Speech processing: ASR, TTS, voice activity detection, wake word detection and codecs."""
