"""The PCM formats that a peer may send."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

SampleRate = Annotated[int, Field(ge=8000, le=192_000)]


class AudioFormat(BaseModel, frozen=True):
    rate: SampleRate
    width: Literal[2, 3, 4]  # bytes; peers disagree on the signedness of 8-bit samples
    channels: Annotated[int, Field(ge=1, le=8)]
