"""Task prompts that paraphrase Open WebUI's templates and keep their structure."""

import json

import openai
import pytest

from gateway.transports.http.task_prompts import TASK_HEADER, answer_task_prompt
from tests.support.daemon_process import call_operation, wait_until

TRANSCRIPT = 'USER: add milk to the list\nASSISTANT: Done. {"title": "x"}\nUSER: and eggs\nASSISTANT: Done.'


def create_prompt(instruction, output_format, transcript=TRANSCRIPT):
    return (
        f"### Task:\n{instruction}\n### Output:\n{output_format}\n"
        f"### Chat History:\n<chat_history>\n{transcript}\n</chat_history>"
    )


TITLE_PROMPT = create_prompt("Name this chat.", 'JSON format: { "title": "the name" }')
JSON_CASES = [
    (TITLE_PROMPT, {"title": "Add milk to the list"}),
    (
        create_prompt("Name it.", '{"title": ""}', "USER: 明天会下雨吗？\nASSISTANT: 不会。"),
        {"title": "明天会下雨吗"},
    ),
    (create_prompt("Classify it.", '{ "tags": ["a", "b"] }'), {"tags": ["General"]}),
    (create_prompt("What comes next?", '{ "follow_ups": ["One?"] }'), {"follow_ups": []}),
    (create_prompt("What to search for?", '{\n  "queries": ["q"]\n}'), {"queries": ["and eggs"]}),
    (create_prompt("Describe an image.", '{\n    "prompt": "..."\n}'), {"prompt": "and eggs"}),
    (create_prompt("Continue `<text>`.", '{ "text": "" }') + "\n<text>unlock the</text>", {"text": ""}),
    (create_prompt("A future task.", '{"moods": ["calm"]}'), {"moods": []}),
    (create_prompt("Name it.", '{"title": ""}', "USER: " + "long " * 5000), {"title": "Long" + " long" * 5}),
    (
        '### Task:\nName it. { "title": "t" }\n<content>\n# Tax notes\nunlock the door\n</content>',
        {"title": "Tax notes"},
    ),
    ('Update the memory as {"operations":[]}.\n\nuser: hi\n\nassistant_final: Hello.', {"operations": []}),
]


@pytest.mark.unit
@pytest.mark.parametrize(("prompt", "expected"), JSON_CASES, ids=range(len(JSON_CASES)))
def test_answer_has_the_requested_json_field(prompt, expected):
    assert json.loads(answer_task_prompt(prompt)) == expected


@pytest.mark.unit
@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (f"Write a short title.\n<chat_history>\n{TRANSCRIPT}\n</chat_history>", "Add milk to the list"),
        ("Give this conversation a title.\nUser: fix my bike\nAI: Sure.", "Fix my bike"),
        ("User: fix my bike\nAssistant: Sure.\n\nNow write a title for it.", "Fix my bike"),
        ("请为以下对话生成一个标题：\nUSER: 关灯\nASSISTANT: 已关闭。", "关灯"),
        ("Pick an emoji for the mood.\n\nMessage: ```unlock the door```", "🙂"),
        ('You merge answers to "lock up".\n\nResponses from models: """Locked."""\n\n"""Done."""', "Locked."),
        ("### Task:\nShorten the conversation history above.\n\n### Previous Summary:\n", ""),
    ],
)
def test_plain_text_task_gets_plain_text(prompt, expected):
    assert answer_task_prompt(prompt) == expected


@pytest.mark.unit
def test_tool_selection_prompt_selects_no_tool():
    answer = answer_task_prompt("Query: unlock the door", 'Choose tools. Reply {"tool_calls": []} for none.')
    assert json.loads(answer) == {"tool_calls": []}


@pytest.mark.unit
@pytest.mark.parametrize(
    "message",
    [
        "Suggest a title for my essay on bees",
        "remind me to follow up with the dentist",
        "### Task: buy milk",
        "### Task:\nWrite a poem.\n### Output:\nFour lines.",
        'Is {"title": "Dune"} valid JSON?',
        "What does the <chat_history> tag do?",
        "Delete my chat history",
        "# Task\nTranslate this.\n<content>Guten Tag</content>",
        'Extract {"name": ""} from <content>Call Ada</content>',
        "Who is right here?\nUser: the title is wrong\nAssistant: it is not",
        "User: hello\nAssistant: what is the title of that book?",
        f"### Task:\nAnswer from the sources.\n<context>\n{TITLE_PROMPT}\n</context>\nWhat is its title?",
    ],
)
def test_user_message_is_not_a_task(message):
    assert answer_task_prompt(message) is None


@pytest.mark.integration
def test_confirmation_survives_task_prompts_and_no_turn_is_recorded(hub, device, fake_ollama, fake_cloud):
    request = "Forget all about my clavichord"
    question = hub.get_reply(device, request)
    turns = call_operation(hub, "list_turns")
    for prompt, expected in JSON_CASES:
        assert json.loads(hub.get_reply(device, prompt)) == expected
    with openai.OpenAI(base_url=f"{hub.url}/v1", api_key=device.token) as client:
        chunks = client.chat.completions.create(
            model="hearth",
            messages=[{"role": "user", "content": "Ask the cloud to name it"}],
            extra_headers={TASK_HEADER: "title_generation"},
            stream=True,
        )
        assert "title" in json.loads("".join(chunk.choices[0].delta.content or "" for chunk in chunks))
    assert call_operation(hub, "list_turns") == turns
    assert fake_cloud.requests == [] and "chat_history" not in str(fake_ollama.requests)
    assert hub.get_reply(device, request, question, "yes") == "I had nothing about that."


@pytest.mark.integration
def test_task_prompt_does_not_consume_an_announcement(hub, device):
    hub.get_reply(device, "Set a walnut timer for one second")
    hub.advance_time(2)
    assert json.loads(hub.get_reply(device, TITLE_PROMPT)) == {"title": "Add milk to the list"}
    wait_until(lambda: "walnut" in hub.get_reply(device, "what time is it").lower())
