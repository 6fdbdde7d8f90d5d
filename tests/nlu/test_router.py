"""The router, with the real embedding model and the bundled classifier."""

import time

import pytest

from gateway.llm.embedding_model import EmbeddingModel
from gateway.locales.routing_patterns import asks_privacy
from gateway.nlu.routing.follow_up import ends_with_question
from gateway.nlu.routing.router import RouteDecision, Router, RoutingContext
from gateway.nlu.routing.skill_index import SkillHint
from gateway.privacy.sensitivity.classifier import SensitivityClassifier

pytestmark = pytest.mark.integration

SKILLS = [
    SkillHint("chess", "Plays chess and keeps the board.", ("let's play chess", "move my knight to f3")),
    SkillHint("calories", "Looks up a food's calories.", ("how many calories are in an apple",)),
    SkillHint("feeder", "Feeds the cat with the automatic feeder.", ("feed the cat", "has the cat been fed")),
    SkillHint("weather", "The forecast for a place.", ("what's the weather in Lisbon", "will it rain")),
]
WEATHER = RoutingContext("tools", "What's the weather in Lisbon?")
PENDING_QUESTION = RoutingContext("tools", "Text Ingrid.", asked_question=True)
CAPITAL = RoutingContext("chat", "What's the capital of France?")
HEADACHE = RoutingContext("chat", "I have a headache.", topics=frozenset({"health"}))


class TextRouter:
    def __init__(self, encoder: EmbeddingModel, skills: list[SkillHint]) -> None:
        self.encoder, self.router = encoder, Router(encoder, skills, SensitivityClassifier(encoder))

    def __call__(self, text: str, previous: RoutingContext | None = None) -> RouteDecision:
        return self.router.route_text(text, self.encoder.encode([text])[0], previous)


@pytest.fixture(scope="module")
def route(encoder: EmbeddingModel) -> TextRouter:
    return TextRouter(encoder, [])


@pytest.fixture(scope="module")
def route_with_skills(encoder: EmbeddingModel) -> TextRouter:
    return TextRouter(encoder, SKILLS)


@pytest.mark.parametrize(
    "text",
    ["Why do zebras have stripes?", "tell me a story about a fox", "How do timers work?",
     "Don't set a timer.", "my brother lives in cardiff", "What's my cat called?",
     "Who won the Battle of Waterloo?", "", "?!", "Who was the first president of France?",
     "斑马为什么有条纹？", "给 我 讲 个 笑话", "我哥哥住在哪裡？", "美国第一任总统是谁"],
)  # fmt: skip
def test_conversation_is_routed_to_chat(route: TextRouter, text: str) -> None:
    decision = route(text)
    assert decision == RouteDecision("chat", decision.reason, is_statement=decision.is_statement)


@pytest.mark.parametrize(
    "text",
    ["Save a note that the oil was changed.", "remember that the key is in the shed",
     "TEXT INGRID THAT I'M LATE", "What did I note about the boiler?", "is the kitchen light on",
     "记一下，钥匙在门口。", "给 周 晓 兰 打 电话", "把客廳的燈關掉。"],
)  # fmt: skip
def test_request_is_routed_to_tools(route: TextRouter, text: str) -> None:
    decision = route(text)
    assert decision == RouteDecision("tools", decision.reason, topics=decision.topics)


@pytest.mark.parametrize(
    "text",
    ["Who won the match last night?", "who is the president of chile", "Will it snow in Oslo tomorrow?",
     "What's going on in Haiti?", "今天有什么新闻", "智利總統是誰？"],
)  # fmt: skip
def test_current_events_are_detected(route: TextRouter, text: str) -> None:
    assert (route(text).route, route(text).current_events) == ("tools", True)


@pytest.mark.parametrize(
    "text",
    ["Ask the cloud why the sky is blue.", "I don't know, ask the cloud", "why don't you ask the cloud",
     "Don't forget to ask the cloud.", "Can you use the cloud for this?",
     "问 一下 云端 天 为什么 是 蓝 的", "請雲端回答這個問題", "能不能问问云端"],
)  # fmt: skip
def test_cloud_request_is_detected(route: TextRouter, text: str) -> None:
    decision = route(text)
    assert (decision.route, decision.asks_for_cloud, decision.keep_private) == ("tools", True, False)


@pytest.mark.parametrize(
    "text",
    ["What is cloud computing?", "Did you ask the cloud?", "How do I use the cloud?",
     "What is a private key?", "What's the difference between us and apes?", "Keep the change.",
     "问一下云南的天气", "你为什么问云端"],
)  # fmt: skip
def test_mention_of_cloud_or_privacy_is_not_a_request(route: TextRouter, text: str) -> None:
    assert (route(text).asks_for_cloud, route(text).keep_private) == (False, False)


@pytest.mark.parametrize(
    "text",
    ["Keep this private: I'm leaving my job.", "don't send this to the cloud", "Don’t ask the cloud.",
     "Just between us, I lost.", "I don't want you to use the cloud", "answer without the cloud",
     "I'd rather you didn't ask the cloud.", "Ask the cloud, no wait, keep it private.",
     "这 件 事 要 保 密", "不要問雲端", "别把这个发到云端", "别告诉别人",
     "請保密", "這是我們之間的祕密", "請勿外傳", "這件事不要讓別人知道", "This mustn't leave the house.",
     "Nobody else should hear this.", "That goes no further.", "none of this leaves the house",
     "I don't want this going online", "我不希望別人知道這件事"],
)  # fmt: skip
def test_privacy_request_is_detected(route: TextRouter, text: str) -> None:
    assert (route(text).keep_private, route(text).asks_for_cloud, asks_privacy(text)) == (True, False, True)


def test_privacy_request_does_not_change_route(route: TextRouter) -> None:
    assert route("Keep this private: remind me to buy a ring tomorrow.").route == "tools"
    assert route("Don't send this to the cloud. What is a haiku?").route == "chat"


@pytest.mark.parametrize(
    "text",
    ["remind me to take my ramipril", "When is my dentist appointment?", "I'm pregnant.",
     "My elbow is throbbing.", "I keep waking up gasping for air.", "我 头 疼", "提醒我吃藥", "我的脚扭了"],
)  # fmt: skip
def test_health_topic_is_detected(route: TextRouter, text: str) -> None:
    assert "health" in route(text).topics


@pytest.mark.parametrize(
    "text", ["I'll be late.", "Is it cold outside?", "Add kidney beans and peaches to the list.", "她教数学"]
)
def test_ordinary_text_has_no_sensitive_topic(route: TextRouter, text: str) -> None:
    assert not route(text).topics


@pytest.mark.parametrize("text", ["How much should I take?", "Is that serious?", "since Tuesday", "严重吗"])
def test_follow_up_inherits_health_topic(route: TextRouter, text: str) -> None:
    assert "health" in route(text, HEADACHE).topics


@pytest.mark.parametrize(
    "text",
    [
        "What's the capital of Peru?",
        "What time is it?",
        "明天天气怎么样",
        "will it rain tomorrow",
        "is it cold outside",
        "Call Ingrid.",
    ],
)
def test_new_topic_does_not_inherit_health_topic(route: TextRouter, text: str) -> None:
    assert not route(text, HEADACHE).topics


@pytest.mark.parametrize(
    "text",
    ["And tomorrow?", "what about porto", "And in Madrid?", "How long will that last?",
     "Thanks, and Sunday?", "and what about the day after", "那明天呢", "那 上海 呢", "後天呢？"],
)  # fmt: skip
def test_follow_up_inherits_tools_route_and_current_events(route: TextRouter, text: str) -> None:
    decision = route(text, WEATHER)
    assert (decision.route, decision.current_events) == ("tools", True)


@pytest.mark.parametrize(
    "text",
    ["Thanks.", "ok thank you very much", "Tell me a joke.", "And who wrote Hamlet?", "How about you?",
     "Is it true that bats are blind?", "That's funny.", "My sister lives in Porto.", "谢谢",
     "讲个笑话吧", "为什么天是蓝的呢"],
)  # fmt: skip
def test_thanks_or_new_topic_after_tools_is_routed_to_chat(route: TextRouter, text: str) -> None:
    assert route(text, WEATHER).route == "chat"


def test_consecutive_follow_ups_inherit_skill_and_current_events(route: TextRouter) -> None:
    second = RoutingContext("tools", "And Porto?", current_events=True, skill="weather")
    decision = route("And Faro?", second)
    assert (decision.route, decision.skill, decision.current_events) == ("tools", "weather", True)


@pytest.mark.parametrize("text", ["I love you.", "yes", "No.", "ok thanks", "我爱你"])
def test_answer_to_tool_question_is_routed_to_tools(route: TextRouter, text: str) -> None:
    assert route(text).route == "chat"
    assert route(text, PENDING_QUESTION).route == "tools"


def test_non_answer_after_question_is_routed_to_chat(route: TextRouter) -> None:
    assert route("Never mind.", PENDING_QUESTION).route == "chat"
    assert route("Why is the sea salty?", PENDING_QUESTION).route == "chat"


def test_chat_follow_up_is_chat_unless_it_needs_tools(route: TextRouter) -> None:
    assert route("And Germany?", CAPITAL).route == "chat"
    assert route("What's the weather there?", CAPITAL).route == "tools"


@pytest.mark.parametrize(
    ("text", "skill"),
    [
        ("How about a game of chess?", "chess"),
        ("how many calories are in two eggs", "calories"),
        ("喂一下猫", "feeder"),
    ],
)
def test_new_skill_is_routed_without_training(
    route: TextRouter, route_with_skills: TextRouter, text: str, skill: str
) -> None:
    assert route(text).route == "chat"
    assert (route_with_skills(text).route, route_with_skills(text).skill) == ("tools", skill)


@pytest.mark.parametrize(
    "text",
    ["Who invented chess?", "What is a calorie?", "What can cats eat?", "Tell me about Lisbon.",
     "Why does it rain?", "How many legs are on a spider?"],
)  # fmt: skip
def test_chat_about_skill_topic_is_routed_to_chat(route_with_skills: TextRouter, text: str) -> None:
    assert (route_with_skills(text).route, route_with_skills(text).skill) == ("chat", None)


def test_tools_turn_matches_only_related_skill(route_with_skills: TextRouter) -> None:
    assert route_with_skills("What's the weather in Oslo?").skill == "weather"
    assert route_with_skills("Call Ingrid.").skill is None


def test_privacy_request_is_detected_at_end_of_long_text() -> None:
    filler = "The train leaves from the second platform. " * 2400
    assert not asks_privacy(filler)
    assert asks_privacy(filler + "请保密")


@pytest.mark.parametrize("unit", ["a", "1", "dont you ", "keep ", "不要", " "])
def test_repetitive_text_takes_linear_time(route: TextRouter, unit: str) -> None:
    def measure_cpu_seconds(char_count: int) -> float:
        start = time.thread_time()
        route(unit * (char_count // len(unit)), HEADACHE)
        return time.thread_time() - start

    assert measure_cpu_seconds(100_000) < 30 * measure_cpu_seconds(10_000)  # quadratic time would be 100x


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("Which one? I found three.", True), ("要發給誰？", True), ("Done. Anything else?", False),
     ("Done.", False)],
)  # fmt: skip
def test_only_specific_question_expects_answer(reply, expected):
    assert ends_with_question(reply) == expected


@pytest.mark.parametrize("previous", [WEATHER, CAPITAL])
@pytest.mark.parametrize(
    "text",
    ["and tomorrow?", "send that to Ingrid", "make it ten", "Ask the cloud", "what about the second one",
     "ask the cloud to do that", "ask the cloud about it", "ask the cloud what it means",
     "How do I get there?", "那明天呢", "把那個發給小英", "改成十分钟", "问一下云端"],
)  # fmt: skip
def test_dependent_request_refers_back_after_either_route(route, text, previous):
    assert route(text, previous).refers_back
    assert not route(text).refers_back


@pytest.mark.parametrize("previous", [WEATHER, PENDING_QUESTION, HEADACHE])
@pytest.mark.parametrize(
    "text",
    ["will it rain tomorrow", "is it cold outside", "what's on this weekend", "这周天气怎么样",
     "remind me to feed the cat and brush it", "What time is it in Tokyo?", "明天會不會下雨呢"],
)  # fmt: skip
def test_self_contained_request_does_not_refer_back(route, text, previous):
    decision = route(text, previous)
    assert (decision.refers_back, decision.topics) == (False, frozenset())


@pytest.mark.parametrize("text", ["I love you.", "at half six", "Ingrid", "周五可以吗"])
def test_answer_to_pending_question_refers_back(route, text):
    assert route(text, PENDING_QUESTION).refers_back


@pytest.mark.parametrize("previous", [None, WEATHER])
@pytest.mark.parametrize(
    "text",
    ["we can't pay the mortgage this month", "my visa runs out next month and I have no papers",
     "my AA meeting is on Tuesday", "my son got arrested yesterday", "我这个月还不起房贷了",
     "my flight lands at six tomorrow", "I read the latest news on the train", "We use the cloud at work.",
     "我們週六飛羅馬", "我不喜欢他"],
)  # fmt: skip
def test_personal_statement_is_chat(route, text, previous):
    decision = route(text, previous)
    assert (decision.route, decision.asks_for_cloud, decision.refers_back) == ("chat", False, False)


@pytest.mark.parametrize(
    "text",
    ["I need a timer", "I want to know the weather", "we're out of milk", "家里没酱油了",
     "我想知道明天的天气",
     "search the web for stew and bread recipes for a Sunday in January", "Google why cats purr",
     "look up the history of chess online", "上網搜一下紅燒肉的做法"],
)  # fmt: skip
def test_first_person_request_or_web_search_goes_to_tools(route, text):
    assert route(text).route == "tools"
