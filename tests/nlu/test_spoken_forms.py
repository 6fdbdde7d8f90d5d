"""A request gives the same commands however ASR punctuates and spells it. The texts are model-written."""

import pytest

from gateway.features.home_assistant.entities import EntityCache
from gateway.features.home_assistant.intents import HomeAssistantMatcher
from gateway.features.home_assistant.registry import build_resolver
from gateway.nlu.command import DialogContext
from gateway.nlu.grammar import GRAMMARS
from gateway.nlu.interpreter import Interpreter
from gateway.nlu.pauses import remove_pause_punctuation
from tests.support.scripted_dialogs import WEDNESDAY, open_dialog_agent
from tests.support.text_interpreter import CALLER

TRANSCRIPTS = {
    "Turn off all the lights. Except the bedroom.": "Turn off all the lights except the bedroom.",
    "Turn off the lights. In 10 minutes.": "Turn off the lights in ten minutes.",
    "Cancel all timers. Except the pasta one.": "Cancel all timers except the pasta one.",
    "Remind me at 6 to... water the ferns.": "Remind me at six to water the ferns.",
    "Remind me at 6-2. Water the ferns.": "Remind me at six to water the ferns.",
    "Change the. Rice timer to 14 minutes.": "Change the rice timer to fourteen minutes.",
    "Could you set, a timer for half an hour?": "Could you set a timer for half an hour?",
    "Put bananas and yogurt on the... list.": "Put bananas and yogurt on the list.",
    "Remind me to call. Mark at 5.": "Remind me to call Mark at five.",
    "Schedule lunch. With Anna on Tuesday at noon.": "Schedule lunch with Anna on Tuesday at noon.",
    "Set an alarm for 6-30 a.m.": "Set an alarm for six thirty AM.",
    "Set an alarm for 6, 30 AM.": "Set an alarm for six thirty AM.",
    "Wake me at 615.": "Wake me at six fifteen.",
    "Set an alarm for 10-7 tomorrow morning.": "Set an alarm for ten to seven tomorrow morning.",
    "Set a timer for 1 1⁄2 hours.": "Set a timer for an hour and a half.",
    "Snooze. Snooze.": "Snooze.",
    "Set a 5-minute timer. Set a 5-minute timer. Set a 5-minute timer.": "Set a five minute timer.",
    "把牛奶。加到购物清单。": "把牛奶加到购物清单。",
}


@pytest.mark.integration
async def test_transcript_gives_the_commands_of_the_spoken_sentence(tmp_path):
    rooms = {f"light.{room}": room for room in ("kitchen", "bedroom")}
    states = [{"entity_id": entity_id, "state": "on", "attributes": {}} for entity_id in rooms]
    entries = {entity_id: {"area_id": room} for entity_id, room in rooms.items()}
    areas = [{"area_id": room, "name": room} for room in rooms.values()]
    cache = EntityCache()
    cache.resolver = build_resolver(states, entries, [], areas, [], [])
    async with open_dialog_agent(tmp_path) as agent:
        interpreter = await agent.resolve_instance(Interpreter)
        vars(await agent.resolve_instance(HomeAssistantMatcher)).update(_is_configured=True, _cache=cache)
        for texts in TRANSCRIPTS.items():
            actual, expected = (
                interpreter.interpret_text(text, WEDNESDAY.timestamp(), CALLER, DialogContext())
                for text in texts
            )
            assert expected.commands, texts
            assert (actual.commands, actual.unparsed) == (expected.commands, ()), texts


@pytest.mark.unit
@pytest.mark.parametrize(
    "text",
    [
        "Turn off the lights. Set a timer for 5 minutes.",
        "Make a note. The key is under the mat. It is blue.",
        "Set a timer for... no, wait, an alarm for 7.",
        "Add vitamin A, milk and eggs to the list.",
        "Remind me at 7 p.m. to call Dr. Smith.",
    ],
)
def test_punctuation_between_sentences_is_kept(text):
    assert remove_pause_punctuation(text, GRAMMARS["en"]) == text
