"""Runs `hearth` with the inference cache, and optionally with no warm-up turn.

Without it the speech models load at first use, and most tests that start a daemon send it only text.
"""

import sys
from functools import partial
from unittest import mock

from gateway.app import daemon, malloc_tuning
from gateway.cli.main import main
from gateway.speech.engines import EngineLoader, SpeechEngines
from tests.support.fake_speech import FakeEngineLoader
from tests.support.inference_cache import cache_inference

start_services = daemon.start_services


async def start_lazy_services(container):
    with mock.patch.multiple(SpeechEngines, get_asr_engine=mock.AsyncMock(), get_tts_engine=mock.AsyncMock()):
        await start_services(container)


def use_fake_speech():
    """A `prepare` function, for a test that needs a daemon process but not the real speech engines."""
    daemon.run_daemon = partial(daemon.run_daemon, overrides={EngineLoader: FakeEngineLoader()})


def run_hearth(arguments, *, warm_up=False, prepare=None):
    """Patches the process permanently, so call it only in a new one. `prepare` can add patches."""
    if not warm_up:
        daemon.start_services = start_lazy_services
        daemon.run_daemon = partial(daemon.run_daemon, warm_up=malloc_tuning.freeze_heap)
    if prepare:
        prepare()
    sys.argv = ["hearth", *arguments]
    # `hearth restart` executes this command line.
    sys.orig_argv = [sys.executable, "-P", *(["-m", "gateway"] if warm_up else [__file__]), *arguments]
    with cache_inference():
        main(arguments)


if __name__ == "__main__":
    run_hearth(sys.argv[1:])
