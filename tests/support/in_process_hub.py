"""Runs the whole daemon on a thread of the test process, with fake speech engines."""

import asyncio
import logging
import os
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import ContextVar
from functools import cache
from unittest import mock

from gateway.app.daemon import run_daemon
from gateway.core import model_catalogue
from gateway.core.clock import Clock
from gateway.core.settings import load_settings
from gateway.llm.embedding_model import EmbeddingModel
from gateway.speech.engines import EngineLoader
from tests.support.audio_samples import ensure_model
from tests.support.daemon_process import CACHE_PATHS, TIMEOUT_SECONDS, Hub
from tests.support.fake_speech import FakeEngineLoader
from tests.support.virtual_time import LoopClock, SkippableLoop, assert_no_leaked_tasks

_current_hub = ContextVar("current_hub", default=None)


@cache
def load_embedding_model():
    """One instance serves every test of the process."""
    model = EmbeddingModel(ensure_model("encoder", model_catalogue.EMBEDDING_MODEL))
    model.cache.load(CACHE_PATHS.embedding_cache)
    return model


class InProcessHub(Hub):
    """It listens on real ports, so every test client works. It cannot restart itself.

    `overrides` replace instances in its container, and `env` is applied to this process while it runs.
    """

    def __init__(self, directory, *, env=(), overrides=(), **settings):
        super().__init__(directory, env=env, **settings)
        self._extra_env, self._overrides = dict(env), dict(overrides)
        self.is_running = False

    def start(self):
        self._loop, self._stop_requested = SkippableLoop(), asyncio.Event()
        self.clock = LoopClock(self._loop, time.time())
        started, self._stopped = Future(), Future()
        with ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, self._extra_env))
            self._capture_log(stack)
            threading.Thread(target=self._run_loop, args=[started], name="hub", daemon=True).start()
            self._container = started.result(TIMEOUT_SECONDS)
            self._cleanup, self.is_running = stack.pop_all(), True
        return self

    def stop(self):
        if self.is_running:
            self.is_running = False
            with self._cleanup:
                self._loop.call_soon_threadsafe(self._stop_requested.set)
                self._stopped.result(TIMEOUT_SECONDS)

    def run_coroutine(self, coroutine):
        """Run `coroutine` on the hub's event loop, and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(TIMEOUT_SECONDS)

    def resolve_instance(self, cls):
        return self.run_coroutine(self._container.resolve_instance(cls))

    def advance_time(self, seconds):
        """Move the hub's clocks forward. Each timer that this passes fires, including connection timeouts."""
        self.run_coroutine(self._loop.skip_time(seconds))

    def _capture_log(self, stack):
        handler = logging.FileHandler(self.log_path)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        handler.addFilter(lambda _: _current_hub.get() is self)
        logging.getLogger("gateway").setLevel(logging.INFO)
        logging.root.addHandler(handler)
        stack.callback(handler.close)
        stack.callback(logging.root.removeHandler, handler)

    def _run_loop(self, started):
        _current_hub.set(self)
        try:
            asyncio.run(self._run_daemon(started), loop_factory=lambda: self._loop)
        except BaseException as error:
            (self._stopped if started.done() else started).set_exception(error)
        else:
            self._stopped.set_result(None)

    async def _run_daemon(self, started):
        overrides = {
            Clock: self.clock,
            EngineLoader: FakeEngineLoader(),
            EmbeddingModel: load_embedding_model(),
            **self._overrides,
        }
        settings = load_settings(self.paths.settings_file)
        async with run_daemon(self.paths, settings, overrides, warm_up=lambda: None) as container:
            started.set_result(container)
            await self._stop_requested.wait()
        await assert_no_leaked_tasks()
