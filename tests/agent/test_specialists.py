"""Specialist skills with their own prompt, tools or LLM, and skill chains."""

import pytest

from gateway.tools.tool import ToolResult
from tests.agent.helpers import wait_for_announcement
from tests.support import fake_servers
from tests.support.in_process_agent import open_agent

pytestmark = pytest.mark.integration

REQUEST = "Compose a sea shanty about whales"
INSTRUCTIONS = {"gather": "Look up the facts.", "draft": "Write it out.", "review": "Look for mistakes."}


@pytest.fixture
def write_skill(tmp_path):
    def write_file(name, body, tools="", **metadata):
        (directory := tmp_path / "skills" / name).mkdir(parents=True)
        fields = "".join(f"  {key.replace('_', '-')}: '{value}'\n" for key, value in metadata.items())
        front_matter = f"name: {name}\ndescription: The {name} skill.\n" + f"allowed-tools: {tools}\n" * bool(
            tools
        )
        (directory / "SKILL.md").write_text(f"---\n{front_matter}metadata:\n{fields}---\n{body}\n")

    return write_file


@pytest.fixture
def start_agent(tmp_path, fake_ollama, fake_cloud, encoder):
    return lambda: open_agent(
        tmp_path, local={"url": fake_ollama.url, "model": "smollm2-360m"}, cloud={"url": fake_cloud.url}
    )


async def test_new_specialist_uses_its_own_prompt_tools_and_model(write_skill, start_agent, fake_cloud):
    write_skill(
        "shanties", "Always rhyme twice.", "rhyme", specialist="true", model="bard-1", examples=REQUEST
    )
    async with start_agent() as agent:
        agent.register_tool("rhyme", risk="low")
        agent.register_tool("other", risk="low")
        await agent.run_turn(await agent.create_caller("one"), "What's in the news today?")
        fake_cloud.script = [
            [fake_servers.make_tool_call("other", {})],
            [fake_servers.make_tool_call("rhyme", {})],
        ]
        await agent.run_turn(await agent.create_caller("two"), "Compose a sea shanty about pirates")
        assert agent.executed_calls == [("rhyme", {})]
    assert "rhyme twice" not in str(fake_cloud.requests[0])
    request = fake_cloud.requests[1]
    assert (request["model"], request["messages"][1]["content"]) == ("bard-1", "Always rhyme twice.")
    assert [tool["function"]["name"] for tool in request["tools"]] == ["rhyme"]


async def test_local_only_skill_uses_local_llm(write_skill, start_agent, fake_ollama, fake_cloud):
    write_skill("shanties", "Always rhyme twice.", local_only="true", examples=REQUEST)
    async with start_agent() as agent:
        assert (await agent.run_turn(await agent.create_caller("one"), REQUEST)).text == "All right."
    assert fake_cloud.requests == [] and "Always rhyme twice." in fake_ollama.prompt


async def test_external_agent_receives_redacted_request_without_tools(write_skill, start_agent, fake_cloud):
    service = fake_servers.FakeCloud()
    write_skill("shanties", "", url=service.url, specialist="true", model="agent", examples=REQUEST)
    service.script = [["Sent to <PERSON_1>."]]
    async with start_agent() as agent:
        reply = await agent.run_turn(await agent.create_caller("one"), f"{REQUEST} for Ingrid")
    service.close()
    assert reply.text == "Sent to Ingrid."
    assert (
        "ingrid" not in service.received_text
        and "tools" not in service.requests[0]
        and fake_cloud.requests == []
    )


async def test_chain_announces_no_claim(write_skill, start_agent, fake_cloud):
    write_skill("trips", "", chain="draft", examples="Book my usual trip to the coast")
    write_skill("draft", INSTRUCTIONS["draft"], specialist="true")
    fake_cloud.script = [["Your seat is in the bag."]]
    async with start_agent() as agent:
        caller = await agent.create_caller("one")
        await agent.run_turn(caller, "Book my usual trip to the coast")
        await wait_for_announcement(agent, caller)
        assert (await agent.run_turn(caller, "Tell me a joke")).text.startswith("Sorry, I can't order, book")


@pytest.mark.parametrize(
    ("reviews", "expected_reply"),
    [
        (["APPROVED"], "This is attempt 0. Sources"),
        (["Make it shorter."] * 3, "This is attempt 2. The reviewer still had doubts about this. Sources"),
    ],
)
async def test_chain_runs_in_order_cites_sources_and_limits_reviews(
    write_skill, start_agent, fake_cloud, reviews, expected_reply
):
    write_skill("shanties", "", chain="gather draft", reviewer="review", examples=REQUEST)
    for name in ("gather", "draft", "review"):
        write_skill(name, INSTRUCTIONS[name], "find" if name == "gather" else "", specialist="true")
    rounds = [
        step for number, review in enumerate(reviews) for step in ([f"This is attempt {number}."], [review])
    ]
    fake_cloud.script = [[fake_servers.make_tool_call("find", {})], ["They are very large."], *rounds]

    async def find_facts(_):
        return ToolResult("ok", "They are very large, says https://example.org/whales")

    async with start_agent() as agent:
        agent.register_tool("find", find_facts, risk="low", read_only=True)
        caller = await agent.create_caller("one")
        assert "I'll tell you" in (await agent.run_turn(caller, REQUEST)).text
        await wait_for_announcement(agent, caller)
        assert (await agent.run_turn(caller, "Tell me a joke")).text.startswith(
            f"{expected_reply}: example.org"
        )
    order = [request["messages"][1]["content"] for request in fake_cloud.requests]
    assert order == [INSTRUCTIONS["gather"]] * 2 + [
        INSTRUCTIONS["draft"],
        INSTRUCTIONS["review"],
    ] * len(reviews)
    assert "very large" in str(fake_cloud.requests[-1]) and "example.org" in str(fake_cloud.requests[-1])
