"""Changing settings and the password, and the resulting restarts."""

import tomllib

import httpx
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from playwright.sync_api import expect

from gateway.core.errors import AdminError
from gateway.core.toml_editor import edit_toml
from tests.console.console_client import (
    PASSWORD,
    ConsoleApiClient,
    click_button,
    launch_chromium,
    navigate_to,
    open_page,
    trust_certificate,
)
from tests.support import fake_servers
from tests.support.daemon_process import wait_until

API_KEY = "sk-typed-into-the-console"
TOML_DOCUMENTS = [
    "",
    "# only a remark",
    '# top\nlanguage = "en"  # ours\n\n# far\n[cloud]\nmodel = "a"  # cheap\n\n# home\n[services.home]\n',
    '# dotted\ncloud.model = "a"\nservices.home.url = "http://h"  # the box\n',
    'cloud = { model = "a" }  # inline\nservices = { pages = {} }\n',
    '[cloud]\r\nmodel = "a"  # from Windows\r\n[[cloud.fallback]]\r\nmodel = "b"\r\n',
    '[services.pages]\n# between\n[cloud]\n[services.home]  # apart\nurl = "http://h"\n[[cloud.fallback]]\n',
    '[privacy]\nterms = [\n  "a",\n  "b",\n]\n# after\n',
]
KEYS = ["language", "timezone", "cloud.model", "cloud.url", "services.home.url", "privacy.terms"]


def get_nested_value(table, key):
    for name in key.split("."):
        table = table.get(name) if table else None
    return table


@example(TOML_DOCUMENTS[3], {"services.home.url": None}, {})
@given(
    st.sampled_from(TOML_DOCUMENTS),
    st.dictionaries(
        st.sampled_from(KEYS), st.text() | st.lists(st.text(), max_size=2) | st.none(), max_size=4
    ),
    st.sampled_from([{}, {"cloud": None}, {"services.home": None}, {"services.pages": {}}]),
)
@pytest.mark.unit
def test_edit_changes_only_given_keys_and_preserves_comments(text, changes, section_changes):
    assume(not (text == TOML_DOCUMENTS[3] and "services.pages" in section_changes))  # see the next test
    after = edit_toml(text, changes | section_changes)
    parsed, before = tomllib.loads(after), tomllib.loads(text)
    for key in KEYS:
        is_removed = section_changes.get(key.rpartition(".")[0], {}) is None
        assert get_nested_value(parsed, key) == (
            None if is_removed else changes.get(key, get_nested_value(before, key))
        )
    for key, value in section_changes.items():
        assert get_nested_value(parsed, key) == value
    for line in text.splitlines():
        assert line.partition("#")[2] in after


@pytest.mark.unit
def test_edit_that_would_alter_another_section_is_rejected():
    with pytest.raises(AdminError, match=r"Gather it under \[services\]"):
        edit_toml(TOML_DOCUMENTS[3], {"language": "zh", "services.pages": {}})


@pytest.mark.parametrize(
    ("changes", "expected_error"),
    [
        ({"timezone": "Europe/Berlinn"}, 'such as "Europe/Berlin"'),
        ({"voice.en": "nobody"}, "neither a directory nor a voice model"),
        ({"local.temperature": 9}, "local.temperature"),
        ({"cloud.url": "api.example.org"}, "whole URL"),
        ({"services.mail": True}, "services.mail.host"),
        ({"memory.folders": ["missing"]}, "directory missing does not exist"),
        ({"server.port": 1234}, "only in hearth.toml"),
        ({"cloud.api_key_env": "PATH"}, "only in hearth.toml"),
    ],
)
@pytest.mark.integration
def test_invalid_setting_is_reported_and_not_saved(console, changes, expected_error):
    file = console.hub.data_directory / "hearth.toml"
    original, run_id = file.read_bytes(), console.call_auth("get_state")["run"]
    assert expected_error in console.get_error_message("operations/save_settings", changes=changes)
    assert file.read_bytes() == original
    assert console.call_auth("get_state")["run"] == run_id


@pytest.mark.integration
def test_connection_test_is_logged_and_withholds_key_from_new_url(console, fake_cloud):
    console.call_operation("check_cloud_connection", changes={"cloud.model": "another"})
    assert fake_cloud.headers[0]["Authorization"] == "Bearer sk-from-the-environment"
    entry = console.call_operation(
        "get_egress_record", place=console.call_operation("list_egress_records")[0]["place"]
    )
    assert (entry["why"], entry["sent"].encode()) == ("a connection test", fake_cloud.raw_bodies[0])
    assert "sk-from" not in str(console.call_operation("get_settings_form"))
    other_provider = fake_servers.FakeCloud()
    other_provider.script.append(fake_servers.HttpStatus(401))
    assert "401" in console.get_error_message(
        "operations/check_cloud_connection", changes={"cloud.url": other_provider.url}
    )
    assert "Authorization" not in other_provider.headers[0]
    other_provider.close()


def wait_for_restart(console, run_id):
    def has_restarted():
        assert console.hub.process.poll() is None, console.hub.log
        try:
            return console.call_auth("get_state")["run"] != run_id
        except httpx.TransportError:
            return False

    wait_until(has_restarted, 600)


@pytest.mark.system
def test_settings_apply_on_restart_and_roll_back_on_failure(create_hub, fake_ollama, fake_cloud, tmp_path):
    hub = create_hub(warm_up=True, local={"url": fake_ollama.url})
    file = hub.data_directory / "hearth.toml"
    file.write_text(original := f"# The kitchen hub.\n{file.read_text()}# Ask before changing.\n")
    console = ConsoleApiClient(hub.start()).set_up()
    trust_certificate(tmp_path, hub.data_directory / "ca.pem")
    with launch_chromium(tmp_path) as browser:
        page = open_page(browser, console)
        page.set_default_timeout(600_000)
        navigate_to(page, console, "settings")
        click_button(page, "Save and restart")
        expect(page.get_by_text("Nothing has changed.")).to_be_visible()
        page.get_by_label("Use Cloud").check()
        page.get_by_label("Provider's address").fill(fake_cloud.url)
        page.get_by_label("API key").fill(f" {API_KEY} ")
        click_button(page, "Test the connection")
        expect(page.get_by_text("It works")).to_be_visible()
        page.get_by_label("Time zone").fill("Asia/Tokio")
        click_button(page, "Save and restart")
        expect(page.get_by_text('such as "Asia/Tokyo"')).to_be_visible()
        assert file.read_text() == original
        page.get_by_label("Time zone").fill("Asia/Tokyo")
        page.get_by_label("Persona").fill("Be cheerful.\nThe cook is Ingrid Larsen.")
        page.get_by_label("More words to hide").fill('<b>Juniper</b>\n"]\n[server]')
        click_button(page, "Save and restart")
        page.get_by_text("Saved.", exact=True).wait_for()
        expect(page.get_by_label("More words to hide")).to_have_value('<b>Juniper</b>\n"]\n[server]')
        expect(page.get_by_label("Persona")).to_have_value("Be cheerful.\nThe cook is Ingrid Larsen.")
        expect(page.get_by_label("API key")).to_have_value("")
        assert not page.errors

    hub.get_reply(console.add_device("hall"), "Ask the cloud for a joke")
    assert [headers["Authorization"] for headers in fake_cloud.headers] == [f"Bearer {API_KEY}"] * 2
    assert "be cheerful" in fake_cloud.received_text and "ingrid" not in fake_cloud.received_text
    hub.get_reply(console.add_device("den"), "Why is the sky blue?")
    assert fake_ollama.prompt[0] == "Be cheerful.\nThe cook is Ingrid Larsen."
    assert "(UTC+0900)" in fake_cloud.raw_bodies[-1].decode() and hub.process.poll() is None
    assert set(original.splitlines()) <= set((saved := file.read_text()).splitlines())
    assert API_KEY not in hub.log + str(console.call_operation("get_settings_form"))
    assert not any(
        API_KEY.encode() in path.read_bytes() for path in hub.data_directory.rglob("*") if path.is_file()
    )

    # An empty model directory passes validation, and fails only at startup.
    (hub.data_directory / "empty").mkdir()
    run_id = console.call_auth("get_state")["run"]
    console.call_operation("save_settings", changes={"asr.model": "empty"})
    wait_for_restart(console, run_id)
    assert file.read_text() == saved and "empty" in console.call_operation("get_settings_form")["refused"]

    # Password reset, on the same daemon to save a start.
    link = hub.run_json("console")["link"].partition("#setup=")[2]
    assert "10 to 256" in console.get_error_message("auth/complete_setup", code=link, password="short")
    second_client = ConsoleApiClient(hub)
    second_client.call_auth("complete_setup", code=link, password="cafe\u0301 on the corner")
    assert [console.call_auth("get_state")[key] for key in ("owner", "device")] == [None, None]
    assert "password is incorrect" in console.get_error_message("auth/sign_in", password=PASSWORD)
    console.call_auth("sign_in", password="café on the corner")
    console.call_auth("change_password", password="café on the corner", new_password=PASSWORD)
    assert (
        second_client.call_auth("get_state")["owner"] is None
        and console.call_auth("get_state")["owner"] == "Olivia"
    )
    assert hub.log.count("#setup=") == 1
