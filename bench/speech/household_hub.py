"""A daemon with its default speech settings, a household, a fake LLM, and fake weather and home services."""

import base64
import itertools
import tempfile
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from anyio.from_thread import start_blocking_portal

from bench.speech.outcomes import Call, Outcome
from bench.understanding.weather_server import serve_weather
from gateway.core.errors import AdminError
from tests.support.daemon_process import DaemonProcess, call_operation, wait_until
from tests.support.fake_servers import FakeOllama
from tests.support.fake_services import CLIMATE, TOKEN, FakeServices, build_home
from tests.support.voice_clients import WebSocketClient

LOCAL_HOUR = 10  # the meaning of "at six" or "tonight" depends on the time of day
RECENT_TURN_COUNT = 200  # the largest page. The turns of closed sessions are deleted.
SPEAKER_ROOM = "Kitchen"
DOMAIN_ATTRIBUTES = {"climate": CLIMATE, "media_player": {"volume_level": 0.5}}


class HouseholdHub:
    def __init__(self, daemon, household):
        self.daemon, self._household, self._speaker_numbers = daemon, household, itertools.count()
        self._list_lock = threading.Lock()

    @contextmanager
    def open_session(self, given=(), room=SPEAKER_ROOM):
        """Connect as a new person, run the text turns in `given`, and delete the person's data afterwards."""
        name = f"Speaker {next(self._speaker_numbers)}"
        with self._list_lock:
            self._restore_shopping_list()
        device = self.daemon.add_device("--person", name, "--room", room, name=name)
        with WebSocketClient(self.daemon, device).disable_pacing() as client:
            session = Session(self.daemon, client, name)
            for text in given:
                if not session.run_text_turn(text).executed_calls:
                    raise ValueError(f"The setup turn {text!r} executed no tool.")
            yield session
        call_operation(self.daemon, "remove_person", name=name)

    def run_text_turn(self, text, given):
        with self.open_session(given) as session:
            return session.run_text_turn(text)

    def _restore_shopping_list(self):
        """An item that one row added would otherwise tell the next row's ASR what to expect."""
        expected = self._household.shopping_list
        items = {
            item["text"]: item["id"] for item in call_operation(self.daemon, "show_list", name="shopping")
        }
        for text in items.keys() - expected:
            with suppress(AdminError):  # a concurrent session may have deleted it
                call_operation(self.daemon, "remove_list_item", id=items[text])
        for text in expected:
            if text not in items:
                call_operation(self.daemon, "add_list_item", name="shopping", text=text)


class Session:
    """One device's WebSocket. Its tool calls are read from the traces of its turns."""

    def __init__(self, daemon, client, device_name):
        self.client, self._daemon, self._device_name = client, daemon, device_name
        self._read_turn_ids = set()

    def run_text_turn(self, text):
        return self.read_outcome(self.client.run_text_turn(text, speak=False))

    def run_push_to_talk_turn(self, clip):
        return self.read_outcome(self.client.run_push_to_talk_turn(clip))

    def read_outcome(self, response):
        end = response.last_message
        route = end.get("route") or end.get("code")
        return Outcome(
            response.transcript, response.reply, route, bool(end.get("listen")), self._read_new_calls()
        )

    def _read_new_calls(self):
        turns = call_operation(self._daemon, "list_turns", limit=RECENT_TURN_COUNT)
        turn_ids = {turn["id"] for turn in turns if turn["device"] == self._device_name} - self._read_turn_ids
        self._read_turn_ids |= turn_ids
        return tuple(
            Call(call["tool"], call["arguments"], call["decision"].startswith("run"), call["at"])
            for turn_id in turn_ids
            for call in call_operation(self._daemon, "trace_turn", turn=turn_id)["calls"]
        )


@contextmanager
def run_household_hub(household, checkout, **settings):
    """`checkout` is the source tree that the daemon runs, and `settings` override its defaults."""
    zone = ZoneInfo(f"Etc/GMT{(datetime.now(UTC).hour - LOCAL_HOUR + 12) % 24 - 12:+d}")
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        llm = stack.enter_context(closing(FakeOllama()))
        services = stack.enter_context(closing(FakeServices()))
        services.home = _build_fake_home(household)
        weather_server = serve_weather(household.places, datetime.now(zone).date())
        portal = stack.enter_context(start_blocking_portal())
        weather = stack.enter_context(portal.wrap_async_context_manager(weather_server))
        env = {"PYTHONPATH": str(checkout.resolve()), "HEARTH_HOME_ASSISTANT_TOKEN": TOKEN}
        daemon = DaemonProcess(directory, fork=False, env=env, timezone=zone.key, local={"url": llm.url})
        del daemon.settings["asr"], daemon.settings["voice"]  # the tests' overrides
        daemon.update_settings(
            **settings, **{"services.home": {"url": services.url}, "services.weather": weather}
        )
        stack.callback(daemon.stop)
        _enroll_household(daemon.start(), household)
        hub = HouseholdHub(daemon, household)
        # The daemon loads the entities after it starts.
        wait_until(lambda: hub.run_text_turn("which lights are on?", ()).executed_calls)
        yield hub


def _enroll_household(daemon, household):
    for name in household.people:
        daemon.add_device("--person", name, name=f"{name}'s phone")
    for room in household.room_floors:
        daemon.add_device("--room", room, name=f"{room} speaker")
    rows = [f"{name},contact{index}@example.org" for index, name in enumerate(household.contacts)]
    csv_text = "\n".join(["Name,Email", *rows])
    call_operation(daemon, "import_contacts", file=base64.b64encode(csv_text.encode()).decode())


def _build_fake_home(household):
    rows = [("light", f"{room} Light", room, "on") for room in household.room_floors]
    rows += [(domain, *row) for domain, domain_rows in household.entities.items() for row in domain_rows]
    entities = {}
    for domain, name, room, state, *device_class in rows:
        attributes = {"device_class": device_class[0]} if device_class else DOMAIN_ATTRIBUTES.get(domain, {})
        entities[f"{domain}.{name.lower().replace(' ', '_')}"] = (name, room, state, attributes)
    return build_home(entities, household.room_floors)
