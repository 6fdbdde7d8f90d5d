"""Changes the sample rate and the tempo of a complete piece of audio."""

import math
from contextlib import suppress
from typing import cast

import av
import numpy as np
from av.filter import Graph

from gateway.speech.codecs import EMPTY_SAMPLES, Samples


def convert_audio(samples: Samples, source_rate: int, rate: int, speed: float) -> Samples:
    """Resample to `rate`, and multiply the tempo by `speed` without changing the pitch. Blocking."""
    if not len(samples):
        return samples
    graph = Graph()
    graph.threads = 1
    tempo = str(math.sqrt(speed))  # applied twice, since atempo's minimum is 0.5
    graph.link_nodes(
        graph.add_abuffer(sample_rate=source_rate, format="s16", layout="mono"),
        *(graph.add("atempo", tempo) for _ in range(0 if speed == 1 else 2)),
        graph.add("aresample", str(rate)),
        graph.add("abuffersink"),
    ).configure()
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], format="s16", layout="mono")
    frame.sample_rate = source_rate
    graph.push(frame)
    graph.push(None)
    output = [EMPTY_SAMPLES]
    with suppress(av.EOFError):
        while True:
            output.append(cast(av.AudioFrame, graph.pull()).to_ndarray()[0])
    return np.concatenate(output, dtype=np.int16)
