"""Console authentication, authorization and content visibility."""

import base64
import inspect
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.console.authentication import DEVICE_COOKIE, SESSION_COOKIE
from gateway.console.server import STATIC_DIRECTORY
from gateway.core.declarations import Operation, get_declaration
from gateway.core.discovery import import_definitions
from tests.console.console_client import PASSWORD, ConsoleApiClient, build_calendar, request_gate_approval
from tests.support.daemon_process import wait_until
from tests.support.fake_servers import make_tool_call

LIST_OPERATIONS = [
    "list_turns", "list_egress_records", "list_approvals", "list_reminders", "get_list_items", "list_images",
    "list_calendar_events",
]  # fmt: skip
# These return or change personal content, so each must take `visible_owners`.
FILTERED_OPERATIONS = {
    *LIST_OPERATIONS, "add_list_item", "add_note", "approve_call", "browse_memories", "cancel_reminder",
    "delete_image", "delete_memories", "edit_memory", "get_egress_record", "list_mcp_servers",
    "quarantine_memory", "read_image", "remove_list_item", "restore_memory", "run_filtered_checks",
    "trace_turn",
}  # fmt: skip


def find_operations(*, console):
    return {
        function.__name__: function
        for function in import_definitions("operations")
        if isinstance(declaration := get_declaration(function), Operation) and declaration.console == console
    }


@pytest.mark.unit
def test_console_operations_are_exactly_those_that_its_scripts_call():
    scripts = "".join(path.read_text() for path in STATIC_DIRECTORY.rglob("*.js"))
    allowed = find_operations(console=True).keys()
    called = set(re.findall(r'\bcallOperation\(\s*"(\w+)"', scripts))
    assert called and called <= allowed
    assert [name for name in allowed if f'"{name}"' not in scripts] == []


@pytest.mark.unit
def test_operations_on_personal_content_take_visible_owners():
    assert {
        name
        for name, function in find_operations(console=True).items()
        if "visible_owners" in inspect.signature(function).parameters
    } == FILTERED_OPERATIONS


@pytest.mark.integration
def test_loopback_and_device_token_do_not_grant_owner_access(console):
    device, anonymous = console.add_device("pendant", "Olivia"), ConsoleApiClient(console.hub)
    for name in find_operations(console=True):
        assert anonymous.post(f"operations/{name}").status_code == 401
    anonymous.http.headers.update(device.headers)
    anonymous.http.headers["Cookie"] = f"{SESSION_COOKIE}={device.token}; {DEVICE_COOKIE}={device.token}"
    assert anonymous.call_auth("get_state")["owner"] is None
    for path in (
        "operations/list_devices",
        "auth/enroll_browser",
        "auth/list_sessions",
        "auth/reveal_content",
        "auth/end_session",
    ):
        assert anonymous.post(path).status_code == 401
    plain = console.hub.http.post(
        "/console/operations/list_devices", json={}, headers={"Origin": console.hub.url}
    )
    assert plain.status_code == 401
    as_token = {"Authorization": f"Bearer {console.http.cookies[SESSION_COOKIE]}"}
    assert console.hub.http.get("/v1/models", headers=as_token).status_code == 401


@pytest.mark.integration
def test_operation_outside_allowlist_is_not_found(console):
    names = find_operations(console=False)
    assert {"export_memories", "create_console_link", "list_memories"} <= names.keys()
    for name in (*names, "ask", "memory:list_memories"):
        assert console.post(f"operations/{name}").status_code == 404, name


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "https://127.0.0.1:1"}, "cross_site"),
        ({"Origin": "null"}, "cross_site"),
        ({"Origin": ""}, "cross_site"),
        ({"Sec-Fetch-Site": "same-site"}, "cross_site"),
        ({"Host": "rebound.example", "Origin": "https://rebound.example"}, "wrong_host"),
        ({"Host": "hearth.local.example", "Origin": "https://hearth.local.example"}, "wrong_host"),
    ],
)
@pytest.mark.integration
def test_cross_site_and_dns_rebinding_requests_are_rejected(console, headers, code):
    cookie = {"Cookie": f"{SESSION_COOKIE}={console.http.cookies[SESSION_COOKIE]}"}
    response = console.http.post("operations/list_devices", json={}, headers=headers | cookie)
    assert (response.status_code, response.json()["error"]["code"]) == (403, code)


@pytest.mark.integration
def test_invalid_requests_return_specific_errors(console):
    assert console.hub.http.get("/console/", headers={"Host": "rebound.example"}).status_code == 403
    assert console.http.get("%2e%2e/server.py").status_code == 404
    assert "default-src 'none'" in console.http.get("").headers["Content-Security-Policy"]
    assert console.http.post("auth/sign_in", content=b" " * 20_000).status_code == 413
    assert "JSON" in console.http.post("operations/list_turns", content=b"[" * 5000).text
    assert "limit" in console.get_error_message("operations/list_turns", limit=10**30)
    assert "admin" in console.get_error_message("operations/list_turns", admin=1)
    assert "base64" in console.get_error_message("operations/import_contacts", file="a")
    assert "passed" in console.get_error_message(
        "operations/add_reminder", text="late", at="2001-01-01T09:00"
    )
    assert "cannot be removed" in console.get_error_message("operations/remove_person", name="Olivia")
    assert "expired" in console.get_error_message(
        "auth/complete_setup", code="guessed", password="a new password"
    )
    invitation = console.call_operation("create_console_invitation", name="phone")["link"].partition(
        "#join="
    )[2]
    assert "expired" in console.get_error_message(
        "auth/complete_setup", code=invitation, password="a new password"
    )


@pytest.mark.integration
def test_invitation_survives_rename_and_expires_on_person_removal(console):
    console.call_operation("add_person", name="Milo", role="child")
    links = [
        console.call_operation("create_console_invitation", name="tablet", person="Milo")["link"]
        for _ in range(2)
    ]
    first_code, second_code = (link.partition("#join=")[2] for link in links)
    console.call_operation("rename_person", name="Milo", new_name="Emil")
    (tablet := ConsoleApiClient(console.hub)).call_auth("accept_invitation", code=first_code)
    assert tablet.call_auth("get_state")["device"]["person"] == "Emil"
    console.call_operation("remove_person", name="Emil")
    people = console.call_operation("list_people")
    assert "expired" in tablet.get_error_message("auth/accept_invitation", code=second_code)
    assert console.call_operation("list_people") == people


@pytest.mark.integration
def test_concurrent_login_attempts_are_rate_limited_per_address(console):
    client = ConsoleApiClient(console.hub, source_address="127.0.0.9")
    with ThreadPoolExecutor(12) as pool:
        responses = pool.map(lambda n: client.post("auth/sign_in", password=f"guess {n}"), range(12))
    assert sorted(item.status_code for item in responses) == [403] * 5 + [429] * 7
    assert "Wait" in client.get_error_message("auth/sign_in", password=PASSWORD)
    ConsoleApiClient(console.hub).call_auth("sign_in", password=PASSWORD)


@pytest.mark.integration
def test_ending_session_revokes_its_browser_device(console):
    lost_browser = ConsoleApiClient(console.hub)
    lost_browser.call_auth("sign_in", password=PASSWORD, browser="lost phone")
    lost_browser.call_auth("enroll_browser", browser="lost phone")
    assert lost_browser.call_auth("get_state")["device"]["person"] == "Olivia"
    (session,) = [item for item in console.call_auth("list_sessions") if item["browser"] == "lost phone"]
    console.call_auth("end_session", session=session["id"])
    assert [lost_browser.call_auth("get_state")[key] for key in ("owner", "device")] == [None, None]


def collect_visible_content(console):
    """Call every read operation. The client also requests full visibility, which must be ignored."""
    content = {name: console.call_operation(name, visible_owners=None) for name in LIST_OPERATIONS}
    content["memories"] = [
        console.call_operation("browse_memories", category=category, query=query)
        for category in ("all", "notes", "quarantine")
        for query in ("", "walrus")
    ]
    content["traces"] = [
        console.call_operation("trace_turn", turn=turn["id"]) for turn in content["list_turns"]
    ]
    content["entries"] = [
        console.call_operation("get_egress_record", place=item["place"])
        for item in content["list_egress_records"]
    ]
    return {name: str(value).lower() for name, value in content.items()}


@pytest.mark.integration
def test_other_adults_content_is_masked_until_revealed_by_password(console, fake_cloud):
    hub, hanna_device = console.hub, console.add_device("watch", "Hanna")
    hub.get_reply(hanna_device, "Remember that my walrus costume is in the attic")
    hub.get_reply(hanna_device, "Remind me tomorrow at 9 to feed the walrus")
    fake_cloud.script += [
        [make_tool_call("add_to_list", {"list": "presents", "items": ["a walrus"]})],
        ["Added a walrus."],
    ]
    hub.get_reply(hanna_device, "Ask the cloud to put a walrus on my list")
    request_gate_approval(hub, fake_cloud, hanna_device, "the walrus")
    console.call_operation(
        "import_calendar", file=base64.b64encode(build_calendar("walrus")).decode(), person="Hanna"
    )
    console.call_operation("add_person", name="Theo", role="child")
    hub.get_reply(console.add_device("toy", "Theo"), "Remember that my narwhal is called Spike")

    content = collect_visible_content(console)
    assert [name for name, text in content.items() if "walrus" in text] == []
    assert (
        "hanna" in content["list_turns"]
        and "narwhal" in content["list_turns"]
        and "narwhal" in content["memories"]
    )
    (note,) = [item for item in hub.run_json("memory", "list", "--person", "Hanna") if item["kind"] == "note"]
    for name, values in (
        ("list_calendar_events", {"person": "Hanna"}),
        ("edit_memory", {"id": note["id"], "text": "x", "person": "Hanna"}),
        ("quarantine_memory", {"id": note["id"], "person": "Hanna"}),
        ("restore_memory", {"id": note["id"], "person": "Hanna"}),
        ("delete_memories", {"selector": "all", "person": "Hanna"}),
        ("approve_call", {"id": console.call_operation("list_approvals")[0]["id"]}),
    ):
        assert "hidden" in console.get_error_message(f"operations/{name}", **values)
    for name in ("read_image", "delete_image"):
        assert "no such picture" in console.get_error_message(f"operations/{name}", id="private")
    assert console.call_operation("delete_memories", selector="about", value="walrus") == {
        "memories": 0,
        "turns": 0,
    }

    assert "password is incorrect" in console.get_error_message("auth/reveal_content", password="a wrong one")
    console.call_auth("reveal_content", password=PASSWORD)
    unrevealed = [name for name, text in collect_visible_content(console).items() if "walrus" not in text]
    assert unrevealed == ["list_calendar_events"] and console.call_operation(
        "list_calendar_events", person="Hanna"
    )
    other = ConsoleApiClient(hub)
    other.call_auth("sign_in", password=PASSWORD)
    assert "walrus" not in str(other.call_operation("list_turns"))

    console.call_operation("remove_person", name="Hanna")
    assert [name for name, text in collect_visible_content(console).items() if "walrus" in text] == []
    assert hub.http.get("/v1/models", headers=hanna_device.headers).status_code == 401


@pytest.mark.integration
def test_mcp_server_stderr_is_masked_until_revealed(console):
    console.call_operation("add_person", name="Quentin")
    wait_until(lambda: console.call_operation("list_mcp_servers")[0]["state"] == "down")
    names = "list_mcp_servers", "run_filtered_checks"
    assert not any("platypus" in str(console.call_operation(name)) for name in names)
    console.call_auth("reveal_content", password=PASSWORD)
    assert all("platypus" in str(console.call_operation(name)) for name in names)
