"""faster-whisper at its defaults: a transcript for each array of a .npz file. Runs in Pipecat's environment.

It takes samples, since its file decoding fails with the newest PyAV.
"""

import json
import sys

import numpy as np
from faster_whisper import WhisperModel

if __name__ == "__main__":
    model, recordings = WhisperModel(sys.argv[1]), np.load(sys.argv[2]).values()
    transcripts = (model.transcribe(samples / np.float32(32768), language="en")[0] for samples in recordings)
    print(json.dumps([" ".join(segment.text for segment in segments) for segments in transcripts]))
