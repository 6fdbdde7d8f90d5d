"""Pipecat with the hub's models, behind a WebSocket. Runs in Pipecat's own environment."""

import asyncio
import json
import sys
from pathlib import Path

from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.serializers.base_serializer import FrameSerializer
from pipecat.services.ollama.llm import OLLamaLLMService
from pipecat.services.piper.tts import PiperTTSService
from pipecat.services.tts_service import TextAggregationMode
from pipecat.services.whisper.stt import WhisperSTTService
from pipecat.transports.websocket.server import (
    SingleClientWebsocketServerParams,
    SingleClientWebsocketServerTransport,
)
from pipecat.workers.runner import WorkerRunner


async def main(config):
    context = LLMContext()

    class RawAudioSerializer(FrameSerializer):
        """Raw PCM in both directions. A text frame interrupts the reply, or clears the history."""

        async def serialize(self, frame):
            if isinstance(frame, frames.OutputTransportMessageUrgentFrame) and "type" in frame.message:
                return json.dumps(frame.message) if frame.message["type"] == "turn_ended" else None
            return frame.audio if isinstance(frame, frames.OutputAudioRawFrame) else None

        async def deserialize(self, data):
            if isinstance(data, bytes):
                return frames.InputAudioRawFrame(data, 16000, 1)
            if data == "interrupt":
                await worker.queue_frame(frames.InterruptionFrame())
            else:
                context.set_messages([])
            return None

    params = SingleClientWebsocketServerParams(
        audio_in_enabled=True, audio_out_enabled=True, serializer=RawAudioSerializer()
    )
    transport = SingleClientWebsocketServerTransport(params, "127.0.0.1", config["port"])
    pair = LLMContextAggregatorPair(
        context, user_params=LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
    )
    sampling = OLLamaLLMService.Settings(
        model=config["model"],
        temperature=config["temperature"],
        top_p=0.9,
        max_tokens=400,
        system_instruction=config["prompt"],
    )
    voice = Path(config["voice"])
    tts_options = {"text_aggregation_mode": TextAggregationMode.TOKEN} if config["per_token_tts"] else {}
    stages = [
        transport.input(),
        WhisperSTTService(settings=WhisperSTTService.Settings(model=config["whisper"])),
        pair.user(),
        OLLamaLLMService(base_url=f"{config['ollama']}/v1", settings=sampling),
        PiperTTSService(
            settings=PiperTTSService.Settings(voice=voice.name), download_dir=voice, **tts_options
        ),
        transport.output(),
        pair.assistant(),
    ]
    worker = PipelineWorker(Pipeline(stages), cancel_on_idle_timeout=False)

    @pair.user().event_handler("on_user_turn_stopped")
    async def report_endpoint(*_):
        await transport.output().send_message(
            frames.OutputTransportMessageUrgentFrame({"type": "turn_ended"})
        )

    runner = WorkerRunner(handle_sigterm=True)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="ERROR")
    asyncio.run(main(json.loads(sys.argv[1])))
