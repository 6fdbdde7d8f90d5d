"""`MemoryRetriever.find_answer` returns memories that answer the question, not all on its topic."""

import time

import pytest

from gateway.agent.memory_retrieval import MemoryRetriever
from gateway.agent.route_planner import RoutePlan
from gateway.agent.turn_context import TurnContext
from gateway.core.data_labels import DataLabels
from gateway.fleet.device_registry import Caller, Device
from gateway.fleet.person_registry import Person
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import Memory

pytestmark = pytest.mark.integration

NOTES = [
    "the spare key is under the red pot", "the wifi password is otter42", "the bins go out on Monday",
    "bring the washing in if it rains tomorrow", "buy a new calendar", "I parked on level 3",
    "I'm allergic to peanuts.", "My dentist is Dr Varga.", "Mia's shoe size is 31", "I moved to Leeds.",
    "we are going to France in June", "护照在书房的抽屉里", "车库密码是4821", "周三倒厨余垃圾",
    "明天下雨就收衣服",
]  # fmt: skip
EXPECTED_ANSWERS = {
    "Where is the spare key?": "red pot", "where did we put the spare key": "red pot",
    "what's the wifi password": "otter42", "when do the bins go out": "Monday", "where did I park": "level 3",
    "am I allergic to anything": "peanuts", "who is my dentist": "Varga", "where do I live": "Leeds",
    "what size shoes does Mia wear": "31", "备用钥匙在哪": "red pot", "護照放在哪裡": "抽屉",
    "车库密码是多少": "4821", "什么时候倒厨余垃圾": "周三", "where is the passport": "抽屉",
    "any idea where the spare key is kept": "red pot", "how big are Mia's feet": "31",
    "what are my allergies": "peanuts", "what floor am I parked on": "level 3",
    "tell me Mia's shoe size": "31",
}  # fmt: skip
UNANSWERED = [
    "will it rain tomorrow", "what's on my calendar", "what's the capital of France", "where is the car key",
    "what's the weather in Leeds", "how do I change the wifi password", "who invented wifi", "明天会下雨吗",
    "我明天有什么安排", "the spare key is lost", "where can I buy peanuts", "what time is it",
    "where is Leeds", "what is a dentist", "what's my shoe size", "what are peanuts", "what should I get Mia",
    "what's your shoe size",
]  # fmt: skip


@pytest.fixture
async def find_answer(encoder, store):
    memories = MemoryStore(store, encoder)
    await memories.add_batch([Memory(text, "note", text, time.time(), DataLabels("p")) for text in NOTES], 1)
    caller = Caller(Device("d", "phone", person="p"), Person("p", "Anna"), "en")

    async def find_texts(question):
        plan = RoutePlan("chat", "", await memories.embed_text(question))
        results = await MemoryRetriever(memories, None, None).find_answer(
            TurnContext("t", caller, question), plan
        )
        return [memory.text for memory in results]

    return find_texts


async def test_question_retrieves_only_its_answer(find_answer):
    results = {question: await find_answer(question) for question in EXPECTED_ANSWERS}
    expected = {key: [note for note in NOTES if value in note] for key, value in EXPECTED_ANSWERS.items()}
    assert results == expected


async def test_memory_on_the_same_topic_is_not_an_answer(find_answer):
    results = {question: await find_answer(question) for question in UNANSWERED}
    assert {question: notes for question, notes in results.items() if notes} == {}


@pytest.mark.xfail(strict=True, reason="Across languages only the embedding is compared: 0.69 for this pair.")
async def test_similar_subject_in_another_language_is_not_an_answer(find_answer):
    assert await find_answer("车钥匙在哪") == []
