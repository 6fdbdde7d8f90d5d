"""Rescoring through the pipeline, with the real NLU and scripted hypotheses. The texts are model-written."""

import math
from dataclasses import dataclass, replace
from unittest import mock

import pytest
import pytest_asyncio

from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.events import ReplyChunk
from gateway.pipeline.request import Stage, TurnRequest
from gateway.pipeline.transcriber import Transcriber, Transcription
from gateway.rescoring.vocabulary import Vocabulary
from gateway.speech.asr import Hypothesis, ScoredText, ScoredWord
from tests.support.fake_speech import FakeAsrStream, modulate_text
from tests.support.scripted_dialogs import assert_dialog, create_speaker, open_dialog_agent

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

HOMOPHONE_CORRECTIONS = {
    "Tell why that dinner is ready.": "Tell Wei that dinner is ready.",
    "Hay hearth, set a timer for 5 minutes.": "Hey Hearth, set a timer for 5 minutes.",
    "Take the leaks off the list.": "Take the leeks off the list.",
    "Is flower on the list?": "Is flour on the list?",
    "把牛奶加到购物轻单": "把牛奶加到购物清单",
}
READ_CORRECTIONS = {
    "Watts 350 Fahrenheit?": "What's 350 Fahrenheit?",
    "What's the whether like today?": "What's the weather like today?",
}
CORRECT_TEXTS = [
    "Tell me why cats purr.",
    "What are watts and volts?",
    "We went way too far on that hike.",
    "Kelp.",
    "What's the tide?",
    "What's the rate today?",
    "Add pears to the shopping list.",
    "Add beef to the shopping list.",
    "Remind me at 6 to water the ferns.",
    "Remind me to call Tom at 5.",
    "Set a pastry timer for 10 minutes.",
    "Set a timer for...",
]


@dataclass
class ScriptedScorer:
    """Any text that is not in `log_probabilities` is improbable."""

    log_probabilities: dict

    def list_alternatives(self):
        return list(self.log_probabilities)

    def score_texts(self, texts, hotwords=()):
        return [self._score_text(text, self.log_probabilities.get(text, -40)) for text in texts]

    def _score_text(self, text, log_probability):
        probability = math.exp(log_probability / len(text.split()))
        return ScoredText(text, log_probability, [ScoredWord(word, probability) for word in text.split()])


def create_hypothesis(log_probabilities, confidence=0.6):
    return Hypothesis(next(iter(log_probabilities)), confidence, ScriptedScorer(log_probabilities))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def agent(tmp_path_factory):
    async with open_dialog_agent(tmp_path_factory.mktemp("rescoring")) as agent:
        await agent.create_caller("Wei")
        agent.caller = await agent.create_caller("Anna")
        script = "add leeks, flour and peas to the shopping list\nset a pasta timer for 50 minutes"
        await assert_dialog(agent, f"{script}\nremind me to call mom at 9 pm", agent.caller)
        yield agent


async def transcribe_hypothesis(agent, hypothesis, caller=None, is_request=True):
    transcriber = await agent.resolve_instance(Transcriber)
    caller = replace(caller or agent.caller, language="en" if hypothesis.text.isascii() else "zh")
    stream = await transcriber.open_stream(caller, is_request=is_request)
    with mock.patch.object(FakeAsrStream, "decode_speech", return_value=hypothesis):
        return await stream.transcribe_speech()


async def run_spoken_turn(agent, caller, hypothesis):
    audio = AudioInput.from_samples(modulate_text("any speech "))
    with mock.patch.object(FakeAsrStream, "decode_speech", return_value=hypothesis):
        turn = agent.pipeline.start_turn(TurnRequest(caller, Stage.ASR, Stage.TTS_TEXT, audio))
        return "".join([event.text async for event in turn.stream_events() if isinstance(event, ReplyChunk)])


async def test_misheard_word_is_corrected_without_a_scorer(agent):
    for hypothesis_text, expected in (HOMOPHONE_CORRECTIONS | READ_CORRECTIONS).items():
        assert await transcribe_hypothesis(agent, Hypothesis(hypothesis_text)) == Transcription(expected)


async def test_correct_text_is_unchanged(agent):
    for text in CORRECT_TEXTS:
        assert await transcribe_hypothesis(agent, Hypothesis(text)) == Transcription(text)
        assert await transcribe_hypothesis(agent, create_hypothesis({text: -1})) == Transcription(text)


async def test_correction_of_a_write_needs_acoustic_support_or_confirmation(agent):
    hypothesis_text, spoken = "Council the pasta timer.", "Cancel the pasta timer."
    supported = create_hypothesis({hypothesis_text: -2, spoken: -3}, confidence=0.8)
    assert await transcribe_hypothesis(agent, supported) == Transcription(spoken)
    hypothesis_text, spoken = "Take the peace off the list.", "Take the peas off the list."
    assert await transcribe_hypothesis(agent, create_hypothesis({hypothesis_text: -1})) == Transcription(
        hypothesis_text
    )
    assert await transcribe_hypothesis(agent, Hypothesis(hypothesis_text)) == Transcription(
        spoken, is_doubtful=True
    )
    assert await transcribe_hypothesis(agent, Hypothesis(hypothesis_text), is_request=False) == Transcription(
        hypothesis_text
    )


async def test_statement_does_not_become_an_order(agent):
    orders = {
        "We cancelled the pasta timer.": "Cancel the pasta timer.",
        "Dad cleared the shopping list.": "Clear the shopping list.",
        "They take the peas off the list.": "Take the peas off the list.",
    }
    for statement, order in orders.items():
        hypothesis = create_hypothesis({statement: -1, order: -2})
        assert await transcribe_hypothesis(agent, hypothesis) == Transcription(statement)


async def test_close_alternative_with_another_number_requires_confirmation(agent):
    fifteen, fifty = "Set a timer for 15 minutes.", "Set a timer for 50 minutes."
    close, distant = (create_hypothesis({fifteen: -1, fifty: score}, 0.9) for score in (-2, -9))
    assert await transcribe_hypothesis(agent, close) == Transcription(fifteen, is_doubtful=True)
    assert await transcribe_hypothesis(agent, distant) == Transcription(fifteen)
    better = create_hypothesis({fifteen: -9, fifty: -1})
    assert await transcribe_hypothesis(agent, better, is_request=False) == Transcription(fifteen)


async def test_low_confidence_requires_confirmation_only_for_non_urgent_write(agent):
    expected_is_doubtful = {
        "Clear the shopping list.": True,
        "What time is it?": False,
        "Call an ambulance.": False,
    }
    for text, is_doubtful in expected_is_doubtful.items():
        hypothesis = create_hypothesis({text: -8}, confidence=0.2)
        assert await transcribe_hypothesis(agent, hypothesis) == Transcription(text, is_doubtful)


async def test_doubtful_command_runs_only_after_confirmation(agent):
    caller = await create_speaker(agent)
    hypothesis = create_hypothesis({"Set a timer for 13 minutes.": -1, "Set a timer for 30 minutes.": -2})
    for answer, expected in (("No.", "Okay, I won't."), ("Yes.", "Timer set for 13 minutes.")):
        reply = await run_spoken_turn(agent, caller, hypothesis)
        assert reply == "Did you mean: Set a timer for 13 minutes?"
        assert (await run_spoken_turn(agent, caller, Hypothesis(answer))).startswith(expected)


async def test_doubtful_read_is_offered_and_then_answered(agent):
    caller = await create_speaker(agent)
    hypothesis = create_hypothesis({"What's 19 minus 7?": -1, "What's 90 minus 7?": -2})
    assert await run_spoken_turn(agent, caller, hypothesis) == "Did you mean: What's 19 minus 7?"
    await assert_dialog(agent, "yes => 12", caller)


async def test_correction_never_yields_consent_or_changes_dictation(agent):
    caller = await create_speaker(agent)
    await run_spoken_turn(agent, caller, create_hypothesis({"Clear the shopping list.": -8}, confidence=0.2))
    hypothesis = create_hypothesis({"Guess.": -2, "Yes.": -2})
    assert await transcribe_hypothesis(agent, hypothesis, caller) == Transcription("Guess.")
    await assert_dialog(agent, "no\ntake a note", caller)
    dictation = "Watts 350 Fahrenheit?"
    assert await transcribe_hypothesis(agent, Hypothesis(dictation), caller) == Transcription(dictation)


async def test_vocabulary_holds_only_what_the_caller_may_see(agent):
    vocabulary, owner = await agent.resolve_instance(Vocabulary), await create_speaker(agent)
    await assert_dialog(agent, "add snorkel to my surprise list\nset a kombucha timer for 3 hours", owner)
    own_terms, other_terms = [
        {term for group in await vocabulary.list_term_groups(caller) for term in group.terms}
        for caller in (owner, agent.caller)
    ]
    assert own_terms - other_terms == {"snorkel", "surprise", "kombucha"}
    assert own_terms >= {"Wei", "leeks"}


async def test_dictated_number_is_read_back(agent):
    script = """
        make a note that the gate code is 4821. It is on the left => I heard: the gate code is 4821.
        remember that the plumber wants eighty five dollars => I heard: the plumber wants eighty five dollars.
        tell Wei that the table is booked for 7:30 => I heard: the table is booked for 7:30.
        remind me at 5 pm to call 415-555-0137 => 415-555-0137
        add 12 eggs to the shopping list => 12 eggs
        记一下车位是三二七 => 我听到的是：车位是三二七。
    """
    await assert_dialog(agent, script)
    result = await agent.run_turn(agent.caller, "make a note that the blue one is broken")
    assert result.text == "I saved that note."
