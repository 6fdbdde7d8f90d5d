"""Deletion and ownership, against an in-process hub."""

import base64
import json
import threading
from datetime import datetime, timedelta
from itertools import count
from types import SimpleNamespace

import pytest

from gateway.core.errors import AdminError
from tests.console.console_client import GATE_TOOL_TOML, ConsoleApiClient, build_calendar
from tests.memory.stored_rows import find_tables_with, read_owned_rows, read_tables
from tests.support.daemon_process import call_operation, wait_until
from tests.support.fake_servers import make_tool_call
from tests.support.fake_services import FakeServices
from tests.support.in_process_hub import InProcessHub

pytestmark = pytest.mark.integration

CLIENT_HISTORY = ("Hello.", "Hello!")  # so that only retrieval can supply a fact
TOMORROW = f"{datetime.now() + timedelta(1):%Y-%m-%d}"
_person_numbers = count()


@pytest.fixture(scope="module")
def hub(tmp_path_factory, _fake_servers):
    services = FakeServices()
    hub = InProcessHub(
        tmp_path_factory.mktemp("deletion"),
        local={"url": _fake_servers[0].url},
        cloud={"url": _fake_servers[1].url, "model": "scripted", "timeout": 120},
        tools={"enable": ["gate"], "background_after": 100},
        memory={"folders": ["papers"]},
        privacy={"local_only_topics": []},  # the markers are nonsense words, whose topic is arbitrary
        env={"OPENAI_API_KEY": "sk-test-key", "KEY": "secret-key"},
        **{
            "services.search": {"url": f"{services.url}/search"},
            "services.pictures": {"url": f"{services.url}/v1/images/generations", "api_key_env": "KEY"},
        },
    )
    (hub.data_directory / "papers").mkdir()
    (hub.data_directory / "tools").mkdir()
    (hub.data_directory / "tools" / "gate.toml").write_text(GATE_TOOL_TOML)
    yield hub.start()
    hub.stop()
    services.close()
    assert "Traceback" not in hub.log, hub.log


@pytest.fixture
def add_person(hub, fake_ollama, fake_cloud):
    def create_person(name, role="member"):
        name += "".join(chr(ord("a") + int(digit)) for digit in str(next(_person_numbers)))
        person_id = call_operation(hub, "add_person", name=name, role=role)["id"]
        device = hub.add_device("--person", name)

        def send_messages(*messages):
            return hub.get_reply(device, *messages)

        def use_tool(tool, request="Ask the cloud to run an errand", /, **arguments):
            fake_cloud.reset().script = [[make_tool_call(tool, arguments)]]
            reply = send_messages(request)
            assert fake_cloud.requests, reply
            return reply

        return SimpleNamespace(
            name=name, id=person_id, device=device, get_reply=send_messages, use_tool=use_tool
        )

    return create_person


@pytest.fixture
def anna(add_person):
    return add_person("Anna")


@pytest.fixture
def ben(add_person):
    return add_person("Ben")


def confirm_request(person, text):
    assert person.get_reply(text).endswith(("Shall I go ahead?", "要继续吗？"))
    return person.get_reply("是的" if not text.isascii() else "Yes")


def get_list_items(hub):
    return [item["text"] for item in call_operation(hub, "get_list_items")]


def get_memory_id(hub, person, text):
    memories = call_operation(hub, "list_memories", person=person and person.name)
    return next(entry["id"] for entry in memories if text in entry["text"])


def test_removing_a_person_preserves_data_of_others(hub, anna, ben, fake_ollama):
    anna.get_reply("Add oat milk to the shopping list")
    anna.get_reply("Remember that my tortoise is called zqxanna")
    anna.use_tool("set_reminder", text="water the ferns", at=f"{TOMORROW}T09:00", person=ben.name)
    anna.use_tool("web_search", query="zqxanna care")
    assert "oat milk" in ben.get_reply("What's on the shopping list?")
    ben.get_reply("Why is the sky blue?")
    ben.use_tool("gate", "Open the garden gate for the plumber", visitor="plumber")
    expected = read_owned_rows(hub, ben.id)
    assert expected.keys() >= {"turns", "audit", "ledger", "approvals", "schedule"}
    entry_count = len(read_owned_rows(hub, anna.id)["ledger"])

    assert "--yes" in hub.run("person", "remove", anna.name, check=False).stderr
    assert hub.run_json("person", "remove", anna.name, "--yes") == {"removed": anna.name}

    with pytest.raises(AdminError, match="Nobody is called"):
        call_operation(hub, "add_device", name="phone", person=anna.id)
    assert read_owned_rows(hub, ben.id) == expected
    assert "oat milk" in get_list_items(hub) and find_tables_with(hub, "zqxanna") == set()
    remaining = read_owned_rows(hub, anna.id)
    assert (
        remaining.keys() == {"ledger"} and [row["sent"] for row in remaining["ledger"]] == [""] * entry_count
    )
    assert hub.http.get("/v1/models", headers=anna.device.headers).status_code in (401, 403)
    ben.get_reply("Why is grass green?")
    assert "oat milk" in str(fake_ollama.prompt)


def test_removing_a_person_cancels_their_turn_and_their_job(hub, anna, fake_cloud):
    released = threading.Event()

    def call_after_release(_):
        released.wait(120)
        return [make_tool_call("gate", {"visitor": "zqxlate"})]

    fake_cloud.script = [[make_tool_call("make_picture", {"description": "a red kite"})], call_after_release]
    anna.get_reply("Ask the cloud to draw a red kite")  # image generation always runs as a background job
    wait_until(lambda: len(fake_cloud.requests) == 2)
    fake_cloud.script.append(call_after_release)
    body = {"messages": [{"role": "user", "content": "Ask the cloud to run an errand"}]}
    turn = threading.Thread(
        target=lambda: hub.http.post("/v1/chat/completions", json=body, headers=anna.device.headers)
    )
    turn.start()
    wait_until(lambda: len(fake_cloud.requests) == 3)

    call_operation(hub, "remove_person", name=anna.name)
    released.set()
    turn.join()

    assert "zqxlate" not in str(call_operation(hub, "list_approvals"))
    assert read_owned_rows(hub, anna.id).keys() == {"ledger"} and len(fake_cloud.requests) == 3


def test_approval_stays_with_its_person_when_device_is_reassigned(hub, anna, ben):
    anna.use_tool("gate", "Open the garden gate for the roofer", visitor="roofer")
    call_operation(hub, "update_device", name=anna.device.id, person=ben.name)
    (request,) = [entry for entry in call_operation(hub, "list_approvals") if "roofer" in entry["arguments"]]
    call_operation(hub, "deny_call", id=request["id"])
    assert request["person"] == anna.name and "announcements" not in read_owned_rows(hub, ben.id)
    assert [row["device"] for row in read_owned_rows(hub, anna.id)["announcements"]] == [None]


@pytest.mark.parametrize(
    ("note", "exchanges"),
    [
        (
            "Remember that my sister is pregnant",
            [
                ("Why is the sky blue?", "Air scatters short wavelengths.", True),
                ("Why do people knit?", "Some knit for the baby that a sibling is expecting.", False),
                ("Say that again more slowly", "Knitting, for a little one.", False),
                ("Why do cats purr?", "They purr when they are content.", True),
            ],
        ),
        (
            "记住我的自行车锁在车库后面",
            [
                ("为什么天空是蓝色的？", "因为空气散射蓝光。", True),
                ("为什么要多运动？", "你可以去车库后面取自行车。", False),
                ("为什么猫会打呼噜？", "因为猫很放松。", True),
            ],
        ),
    ],
)
def test_deleting_a_note_clears_only_replies_that_repeat_it(hub, anna, fake_ollama, note, exchanges):
    anna.get_reply(note)
    history = []
    for question, reply, _ in exchanges:
        fake_ollama.script = [[reply]]
        history += [question, anna.get_reply(question)]
    anna.get_reply("Set a timer for 50 minutes")

    call_operation(hub, "delete_memories", selector="id", value=get_memory_id(hub, anna, note[-6:]))

    rows = read_owned_rows(hub, anna.id)
    assert [row["reply"] for row in rows["turns"]][:-1] == [
        reply * is_kept for _, reply, is_kept in exchanges
    ]
    assert [row["tool"] for row in rows["audit"]] == ["set_timer"]
    for client_history in ((), (note, "I saved that note.", *history)):
        anna.get_reply(*client_history, "Why is grass green?")
        assert note[-6:] not in str(fake_ollama.prompt)
        assert [reply in fake_ollama.prompt for _, reply, _ in exchanges] == [
            is_kept for *_, is_kept in exchanges
        ]


@pytest.mark.parametrize(
    ("requests", "marker", "deletion_request", "expected"),
    [
        (["Add a pregnancy test to the shopping list"], "pregnancy", "Forget that", "1 list item"),
        (["把验孕棒加到购物清单"], "验孕棒", "忘掉這個", "1个清单项目"),
        (["Remind me tomorrow at 9 am to call the solicitor"], "solicitor", "Forget that", "1 reminder"),
        (["Remind me to ring the bailiff", "tomorrow at 9 am"], "bailiff", "Forget that", "1 reminder"),
        (["Set a quinoa timer for 40 minutes"], "quinoa", "Forget that", "1 timer"),
    ],
)
def test_forget_last_deletes_items_created_by_last_turn(
    hub, anna, requests, marker, deletion_request, expected
):
    anna.get_reply(f"Add {anna.name} crackers to the shopping list")
    anna.get_reply("Remind me tomorrow at 8 am to feed the cat")
    for request in requests:
        anna.get_reply(request)
    assert find_tables_with(hub, marker) & {"list_items", "schedule"}
    assert expected in anna.get_reply(deletion_request)
    assert find_tables_with(hub, marker) == set()
    assert marker not in str(call_operation(hub, "list_reminders"))
    assert anna.name.lower() in str(get_list_items(hub)).lower() and "feed the cat" in anna.get_reply(
        "What are my reminders?"
    )


def test_forget_last_deletes_event_or_image_but_not_rows_of_others(hub, anna, ben, fake_cloud):
    anna.use_tool("calendar_add", title="zqxclub", start=f"{TOMORROW}T10:00")
    assert "1 calendar event" in (reply := anna.get_reply("Forget that")) and "already sent" in reply
    anna.use_tool("make_picture", description="a zqxclub badge")
    wait_until(
        lambda: any("ready" in row["text"] for row in read_owned_rows(hub, anna.id).get("announcements", ()))
    )
    assert "1 picture" in anna.get_reply("Forget that")
    assert find_tables_with(hub, "zqxclub") == set()

    anna.get_reply("Add saffron to the shopping list")
    fake_cloud.script = [
        [make_tool_call("read_list", {"list": "shopping", "items": ["saffron"]})],
        [make_tool_call("add_to_list", {"list": "shopping", "items": ["paella rice"]})],
    ]
    assert "I added paella rice" in ben.get_reply("Ask the cloud to run an errand")
    anna.get_reply("Forget that")
    assert "paella rice" in get_list_items(hub) and "saffron" not in get_list_items(hub)


def test_forget_last_after_question_deletes_note_only_if_sole_answer(anna):
    anna.get_reply("Remember that the boat is moored at pier nine")
    anna.get_reply("Remember that the oars are in the garage")
    anna.get_reply("Read my notes")
    assert "still there" in anna.get_reply("Forget that")
    anna.get_reply("Where is the boat moored?")
    assert "1 memory" in anna.get_reply("Forget that")
    notes = anna.get_reply("Read my notes")
    assert "oars" in notes and "pier nine" not in notes


def test_forget_everything_covers_all_features_and_reports_retained_data(hub, anna, ben):
    ben.get_reply("Add capers to the shopping list")
    anna.get_reply("Add zqxall tea to the shopping list")
    anna.get_reply("Add zqxall forms to my to-do list")
    anna.get_reply("Remind me tomorrow at 9 am to post the zqxall")
    anna.get_reply("Set an alarm for 7 am")
    anna.use_tool("calendar_add", title="zqxall", start=f"{TOMORROW}T10:00")
    anna.use_tool("set_reminder", text="take the bins out", at=f"{TOMORROW}T09:00", person=ben.name)
    expected = read_owned_rows(hub, ben.id)

    assert all(word in anna.get_reply("Forget everything") for word in ("lists", "reminders", "calendar"))
    reply = anna.get_reply("Yes")

    for part in ("2 list items", "1 reminder", "1 alarm", "1 calendar event", "someone else", "backup"):
        assert part in reply
    assert find_tables_with(hub, "zqxall") == set() and "capers" in get_list_items(hub)
    assert read_owned_rows(hub, anna.id).keys() == {"ledger", "devices"}
    assert read_owned_rows(hub, ben.id) == expected


@pytest.mark.parametrize(
    ("query", "request_text", "marker"),
    [("heat pump", "Forget heat pumps", "pump"), ("地源热泵", "把地源熱泵忘掉", "%e5%9c%b0")],
)
def test_deleting_a_topic_clears_urls_in_egress_log(hub, anna, query, request_text, marker):
    anna.use_tool("web_search", query="tide tables")
    anna.use_tool("web_search", query=query)
    assert marker in str([row["url"] for row in read_owned_rows(hub, anna.id)["ledger"]]).lower()
    confirm_request(anna, request_text)
    assert find_tables_with(hub, marker) == set()
    assert "tide+tables" in str(read_owned_rows(hub, anna.id)["ledger"])


def test_reply_reports_document_that_cannot_be_deleted(hub, anna):
    (hub.data_directory / "papers" / "boat.md").write_text("# Boat\nThe zqxdinghy needs new oars.")
    call_operation(hub, "index_documents")
    assert confirm_request(anna, "Forget all about the zqxdinghy") == (
        "I found nothing that I can delete. I can't delete what the household's documents say."
    )


def test_child_or_unknown_speaker_cannot_delete_data_of_others(hub, anna, add_person):
    child, shared_device = add_person("Lena", "child"), hub.add_device()
    shared = SimpleNamespace(get_reply=lambda text: hub.get_reply(shared_device, text))
    anna.get_reply("Add zqxwine to the shopping list")
    anna.get_reply("Remember that the zqxwine is for the party")
    shared.get_reply("Remember that the zqxwine glasses are in the attic")
    call_operation(hub, "import_calendar", file=base64.b64encode(build_calendar("School play")).decode())
    expected = read_owned_rows(hub, anna.id)

    assert "someone else" in confirm_request(child, "Forget all about zqxwine")
    confirm_request(child, "Forget everything")
    assert "attic" in shared.get_reply("Read my notes")
    confirm_request(shared, "Forget all about zqxwine")
    confirm_request(shared, "Forget everything")

    assert read_owned_rows(hub, anna.id) == expected and "zqxwine" in get_list_items(hub)
    assert find_tables_with(hub, "attic") == set() and "calendar" in find_tables_with(hub, "school play")


def test_text_replaced_by_import_is_excluded_from_prompts(hub, anna, fake_ollama):
    def import_text(text):
        records = [{"id": "cello", "text": text}]
        call_operation(hub, "import_memories", records=records, source="facts.jsonl", person=anna.name)

    import_text("My cello is called Bertha.")
    assert "Bertha" in anna.get_reply("What do you know about me?")
    import_text("My cello is called Greta.")
    anna.get_reply("Why is grass green?")
    assert "Bertha" not in str(fake_ollama.prompt)


@pytest.mark.parametrize("operation", ["edit_memory", "quarantine_memory"])
def test_edited_or_quarantined_text_is_excluded_from_prompts(hub, anna, fake_ollama, operation):
    fake_ollama.script = [["Lovely."], ["Air scatters light."], ["Because York has a fine cathedral."]]
    history = []
    for text in ("I live in York.", "Why is the sky blue?", "Why do tourists visit my city?"):
        history += [text, anna.get_reply(text)]
    arguments = {"id": get_memory_id(hub, anna, "York"), "person": anna.name}
    call_operation(
        hub,
        operation,
        **arguments,
        **({"text": "I live in Leeds."} if "edit" in operation else {}),
    )
    for client_history in ((), history):
        anna.get_reply(*client_history, "Why do I live in this city?")
        assert "York" not in str(fake_ollama.prompt) and "Air scatters light." in fake_ollama.prompt
        assert ("Leeds" in str(fake_ollama.prompt)) == ("edit" in operation)
    if "quarantine" in operation:
        call_operation(hub, "restore_memory", **arguments)
        anna.get_reply(*history, "Why is grass green?")
        assert "I live in York." in fake_ollama.prompt


def test_deleted_household_note_is_excluded_without_changing_others_rows(hub, anna, ben, fake_ollama):
    call_operation(hub, "add_note", text="The stopcock is behind the zqxpanel")
    assert "zqxpanel" in ben.get_reply("Read my notes")
    expected = read_owned_rows(hub, ben.id)
    confirm_request(anna, "Forget all about the stopcock")
    assert read_owned_rows(hub, ben.id) == expected
    ben.get_reply("Why is grass green?")
    assert "zqxpanel" not in str(fake_ollama.prompt)


def test_first_person_statement_at_shared_device_is_unattributed(hub, anna, add_person, fake_ollama):
    child, shared = add_person("Lena", "child"), hub.add_device()
    for text in (
        "I'm allergic to peanuts.",
        "我對海鮮過敏。",
        "Remember that my present for Lena is a kite",
        "Remember that the spare key is under the pot",
    ):
        hub.get_reply(shared, text)
    for person in (anna, child):
        for question in ("Am I allergic to anything?", "我对什么过敏？"):
            output = person.get_reply(*CLIENT_HISTORY, question) + str(fake_ollama.prompt)
            assert "peanuts" not in output and "海" not in output
    assert "under the pot" in (notes := anna.get_reply("Read my notes")) and "kite" not in notes
    assert "pot" not in (notes := child.get_reply("Read my notes")) and "kite" not in notes
    hub.get_reply(shared, *CLIENT_HISTORY, "Why am I allergic to things?")
    assert "I don't know who, said: I'm allergic to peanuts." in fake_ollama.prompt[-1]


def test_statement_without_new_value_does_not_supersede_fact(hub, anna):
    facts = ["My dentist is Dr Varga.", "My locker code is 4821.", "I live in York."]
    for text in (
        *facts,
        "My dentist is on holiday.",
        "My locker code is too easy to guess.",
        "I live in hope.",
    ):
        anna.get_reply(text)
    assert call_operation(hub, "list_memories", person=anna.name, state="superseded") == []
    anna.get_reply("My dentist is Dr Okafor now.")
    superseded = call_operation(hub, "list_memories", person=anna.name, state="superseded")
    assert [entry["text"] for entry in superseded] == facts[:1]


def test_lowering_retention_reports_deletion_count(hub, anna):
    when = (datetime.now() - timedelta(40)).isoformat()
    records = [
        {"id": f"old{index}", "text": f"I planted tree number {index}.", "when": when} for index in range(3)
    ]
    call_operation(hub, "import_memories", records=records, source="old.jsonl", person=anna.name)
    assert call_operation(hub, "preview_retention", days=30, default_only=True) == {
        "memories": 3,
        "turns": 0,
    }
    assert "3 memories" in hub.run("memory", "retention", 30, "--person", anna.name, check=False).stderr
    assert "delete 3 memories now" in anna.get_reply("Forget things after 30 days")
    assert len(read_owned_rows(hub, anna.id)["memories"]) == 3
    assert "I deleted 3 memories" in anna.get_reply("Yes")


def test_restore_does_not_undo_deletions_or_revocations(create_hub):
    hub = create_hub().start()
    anna, ben = hub.add_device("--person", "Anna"), hub.add_device("--person", "Ben")
    revoked, rotated = hub.add_device(), hub.add_device()
    console = ConsoleApiClient(hub).set_up()
    metrics_token = call_operation(hub, "create_metrics_token")["token"]
    hub.get_reply(anna, "Remember that my tortoise is called zqxanna")
    for text in (
        "Remember that zqxgone is in the shed",
        "Add zqxgone to the shopping list",
        "Remember that the oars are in the loft",
    ):
        hub.get_reply(ben, text)
    backup = call_operation(hub, "create_backup")["file"]

    call_operation(hub, "revoke_device", name=revoked.id)
    call_operation(hub, "rotate_device_token", name=rotated.id)
    call_operation(hub, "delete_metrics_token")
    call_operation(hub, "delete_memories", selector="about", value="zqxgone")
    console.call_auth("sign_out")
    hub.stop()
    hub.run("person", "remove", "Anna", "--yes")
    with pytest.raises(AdminError, match="Nobody is called Anna"):
        call_operation(hub, "remove_person", name="Anna")
    journal = (hub.data_directory / "deletions.journal").read_text()
    assert "zqx" not in journal and rotated.token not in journal
    assert all(json.loads(line) for line in journal.split())

    # The journal must not depend on the live store.
    with (hub.data_directory / "hearth.db").open("r+b") as file:
        file.write(bytes(8192))
    hub.run("backup", "restore", backup, "--replace")
    hub.start()

    for token in (anna.token, revoked.token, rotated.token):
        response = hub.http.get("/v1/models", headers={"Authorization": f"Bearer {token}"})
        assert response.status_code in (401, 403)
    assert hub.http.get("/metrics", headers={"Authorization": f"Bearer {metrics_token}"}).status_code != 200
    assert read_tables(hub)["console_sessions"] == [] and find_tables_with(hub, "zqx") == set()
    assert [entry["name"] for entry in call_operation(hub, "list_people")] == ["Ben", "Olivia"]
    assert "loft" in hub.get_reply(ben, "Read my notes")
