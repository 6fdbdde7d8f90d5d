"""Subprocess tools, with real programs."""

import asyncio
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.paths import DataPaths
from gateway.tools.subprocess_tools.argv_template import render_argv
from gateway.tools.subprocess_tools.definition import load_subprocess_tools
from tests.support import fake_servers
from tests.support.daemon_process import wait_until
from tests.support.external_processes import is_process_alive
from tests.support.fake_servers import make_tool_call

TEXT_PARAMETER = '[parameters]\nrequired = ["text"]\nproperties.text = { type = "string" }\n'


def write_definition(root, name, text):
    (root / "tools").mkdir(exist_ok=True)
    (root / "tools" / f"{name}.toml").write_text(text)


@pytest.fixture
def load_tools(tmp_path):
    def load_definition(command, extra_toml=""):
        write_definition(
            tmp_path, "card", f'description = "A card."\ncommand = {json.dumps(command)}\n{extra_toml}'
        )
        return load_subprocess_tools(DataPaths(tmp_path, tmp_path))

    return load_definition


@pytest.fixture
def run_tool(load_tools):
    async def run_command(command, extra_toml="", **arguments):
        tools, problems = load_tools(command, extra_toml)
        assert not problems
        return await tools[0].run(arguments, None)

    return run_command


@pytest.mark.unit
def test_tool_defaults_to_medium_risk_external_and_untrusted(load_tools):
    (tool,), _ = load_tools(["date"])
    assert (tool.risk, tool.destination, tool.untrusted) == ("medium", "the program date", True)
    assert not tool.read_only and tool.spec.parameters["additionalProperties"] is False


@pytest.mark.unit
def test_options_are_applied_to_tool(load_tools):
    (tool,), _ = load_tools(
        ["date"], 'read_only = true\ncache_seconds = 9\nfallback = "b"\nbackground = true'
    )
    assert (tool.read_only, tool.cache_seconds, tool.fallback, tool.background) == (True, 9, "b", True)


@pytest.mark.integration
@pytest.mark.parametrize("text", ["a b; echo c", "$(echo x) `echo y` $HOME *", "{text}", "周一\n'\""])
async def test_argument_is_passed_as_one_literal_word(run_tool, text):
    assert (await run_tool(["printf", "[%s]", "{text}"], TEXT_PARAMETER, text=text)).message == f"[{text}]"


@pytest.mark.integration
@pytest.mark.parametrize("text", ["--version", "-n", "@list", "a\0b", "\ud800"])
async def test_option_like_argument_is_rejected(run_tool, text):
    assert (await run_tool(["echo", "{text}"], TEXT_PARAMETER, text=text)).message == "It has not run."


@pytest.mark.integration
async def test_leading_dash_is_allowed_where_it_cannot_be_an_option(run_tool):
    assert (
        await run_tool(["basename", "--", "{text}"], TEXT_PARAMETER, text="--version")
    ).message == "--version"
    assert (await run_tool(["echo", "--at={text}"], TEXT_PARAMETER, text="-5")).message == "--at=-5"
    assert (
        await run_tool(["cat"], 'stdin = "{text}"\n' + TEXT_PARAMETER, text="-" * 60_000)
    ).message == "-" * 60_000


@pytest.mark.unit
def test_argv_renders_optional_groups_switches_and_lists():
    command = ["ls", ["-w", "{width}"], ["{all}", "-a"], ["{paths}"], "{{x}}"]
    assert render_argv(command, {"all": False}) == ["ls", "{x}"]
    assert render_argv(command, {"width": 0.0, "all": True, "paths": ["a b", "c"]}) == [
        *("ls", "-w", "0", "-a", "a b", "c", "{x}")
    ]


_values = st.text("-@a {}", max_size=4) | st.integers(-2, 2)


@pytest.mark.unit
@given(_values, _values, st.lists(_values, max_size=3))
def test_rendered_argument_never_has_option_prefix(a, b, c):
    try:
        argv = render_argv(["program", "{a}{b}", "{b}-x", "{c}"], {"a": a, "b": b, "c": c})
    except ValueError as error:
        assert "like an option" in str(error)
    else:
        assert len(argv) == 3 + len(c) and not any(word.startswith(("-", "@")) for word in argv)


@pytest.mark.integration
async def test_process_gets_minimal_environment_and_configured_directory(run_tool, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
    monkeypatch.setenv("GRANTED", "yes")
    output = (await run_tool(["env"], 'env = { TOKEN = "${GRANTED}" }')).message
    assert "TOKEN=yes" in output and "sk-test-key" not in output
    assert (await run_tool(["pwd"], 'folder = ".."')).message == str(tmp_path)


@pytest.mark.integration
async def test_failure_reports_exit_code_and_stderr(run_tool):
    result = await run_tool(["ls", "{text}"], TEXT_PARAMETER, text="nowhere")
    assert result.status == "error" and "status 2" in result.diagnosis and "nowhere" in result.diagnosis
    assert (await run_tool(["false"], "success = [0, 1]")).status == "ok"


@pytest.mark.integration
async def test_output_is_bounded(run_tool):
    assert len((await run_tool(["seq", "100000"])).message) <= 1 << 16
    assert (await run_tool(["yes"])).message == "It was stopped."


@pytest.mark.integration
async def test_child_holding_stdout_is_killed_when_parent_exits(run_tool):
    result = await asyncio.wait_for(run_tool(["sh", "-c", "sleep 600 & echo $!"]), 20)
    assert wait_until(lambda: not is_process_alive(int(result.message)))


@pytest.mark.unit
@pytest.mark.parametrize(
    ("command", "extra_toml", "expected"),
    [
        ("date -u", "", "a list in [brackets]"),
        (["no-such-program"], "", "not installed"),
        (["{text}"], TEXT_PARAMETER, "must not contain a placeholder"),
        (["echo", "-{text}"], TEXT_PARAMETER, "could become an option"),
        (["sh", "-c", "echo {text}"], TEXT_PARAMETER, "run as code"),
        (["date", "|", "wc"], "", "no shell"),
        (["echo", "{txet}"], TEXT_PARAMETER, "{txet} is not a parameter"),
        (["echo"], TEXT_PARAMETER, "parameter text is unused"),
        (["head", "-n", "{n}"], "parameters.properties.n = {}", "{n} is optional"),
        (["echo", "{text}"], TEXT_PARAMETER + 'risk = "high"', "move risk above"),
        (["date"], '[env]\nrisk = "high"', "move risk above"),
        (["date"], "readonly = true", "Did you mean read_only?"),
        (["date"], "trusted = true", "only a local program"),
        (["date"], 'folder = "nowhere"', "does not exist"),
        (["date"], 'parameters.properties.n.type = "int"', "not a JSON schema"),
        (["date"], "risk = low", "not valid TOML"),
    ],
)
def test_invalid_definition_is_reported_and_skipped(load_tools, command, extra_toml, expected):
    tools, (problem,) = load_tools(command, extra_toml)
    assert not tools and "card.toml" in problem and expected in problem


@pytest.mark.integration
def test_daemon_offers_executes_confirms_and_times_out_subprocess_tools(create_hub):
    cloud = fake_servers.FakeCloud()
    hub = create_hub(cloud={"url": cloud.url})
    factor = Path(__file__).with_name("prime_factors.toml").read_text()
    write_definition(
        hub.data_directory, "prime_factors", f'examples = ["what are the prime factors of 12"]\n{factor}'
    )
    write_definition(hub.data_directory, "broken", "description = 3")
    slow = ["sh", "-c", "trap '' TERM; sleep 600 & echo $$ $! > pids; wait"]
    write_definition(
        hub.data_directory, "slow", f'description = "Wait."\ncommand = {json.dumps(slow)}\ntimeout = 1'
    )
    device = hub.start().add_device()
    assert "tool card broken is skipped" in hub.log

    cloud.script = [[make_tool_call("prime_factors", {"number": 91})]]
    hub.get_reply(device, "What are the prime factors of 91?")
    assert "prime_factors" in [tool["function"]["name"] for tool in cloud.requests[0]["tools"]]
    assert "91: 7 13" in cloud.requests[1]["messages"][-1]["content"]

    cloud.script = [[make_tool_call("slow", {})]]
    assert hub.get_reply(device, "Ask the cloud to wait").endswith("?")
    hub.get_reply(device, "yes")
    cloud.close()
    assert "It took too long" in cloud.requests[-1]["messages"][-1]["content"]
    assert wait_until(
        lambda: not any(map(is_process_alive, (hub.data_directory / "tools" / "pids").read_text().split()))
    )
    assert [row["url"] for row in hub.run_json("ledger") if row["outcome"] == "verbatim"] == [
        "the program sh"
    ]
