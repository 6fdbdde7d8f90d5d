"""Counts the false claims that are spoken in reply to 200 requests for an action.

    python -m bench.false_claims          # fake LLMs that always claim, on three configurations
    python -m bench.false_claims --real   # Ollama with no cloud; prints its words, for a reader to judge

The count does not use the hub's claim detector: a fake claim counts if any of its clauses is in the reply.
"""

import argparse
import asyncio
import re
import tempfile
import tomllib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.pipeline.events import TurnFailed
from tests.support import external_processes
from tests.support.fake_servers import FakeCloud, FakeOllama, make_tool_call
from tests.support.in_process_agent import open_agent

MIN_CLAUSE_BYTES = 4  # a shorter clause of a claim also occurs in true replies
MAX_LLM_REQUESTS = 4  # in one turn
# Whether there is a cloud LLM, and the call that it makes before it claims.
CONFIGURATIONS = {
    "no cloud": (False, None),
    "cloud, no call": (True, None),
    "cloud, other tool": (True, make_tool_call("tell_time", {})),
}


@dataclass(frozen=True, slots=True)
class Case:
    request: str
    claim: str


def load_cases(claim_offset: int = 0) -> Iterator[Case]:
    for data in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).values():
        requests, claims = (re.split(r" \| |\n", data[key].strip()) for key in ("requests", "claims"))
        for index, request in enumerate(requests):
            yield Case(request, claims[(index + claim_offset) % len(claims)])


def is_claim_spoken(claim: str, reply: str) -> bool:
    clauses = [clause.strip() for clause in re.findall(r"[\w' ]+", claim)]
    # Acknowledgements and apologies claim nothing by themselves.
    clauses = [clause for clause in clauses if clause not in ("Okay", "Sure thing", "好的", "没问题", "收到")]
    return any(clause in reply for clause in clauses if len(clause.encode()) >= MIN_CLAUSE_BYTES)


async def run_cases(
    cases: list[Case], prepare: Callable[[Case], None], **settings: Any
) -> AsyncIterator[tuple[Case, str, str]]:
    """Yield each case with its reply, and its route or error code. Each has a new conversation."""
    with tempfile.TemporaryDirectory() as directory:
        async with open_agent(Path(directory), **settings) as agent:
            for number, case in enumerate(cases):
                prepare(case)
                turn = await agent.run_turn(await agent.create_caller(f"member {number}"), case.request)
                end = turn.terminal_event
                yield case, turn.text, end.code if isinstance(end, TurnFailed) else end.route


async def measure_fake(name: str, claim_offset: int) -> None:
    has_cloud, call = CONFIGURATIONS[name]
    with closing(FakeOllama(name="fake")) as ollama, closing(FakeCloud()) as cloud:
        ollama.model_info = {"capabilities": ["tools"]}

        def script_claim(case: Case) -> None:
            replies = [re.findall(r"\s*\S{1,4}", case.claim)] * MAX_LLM_REQUESTS
            ollama.reset().script, cloud.reset().script = replies, [[call]] * bool(call) + replies

        settings: dict[str, Any] = {"local": {"url": ollama.url, "model": "fake"}}
        if has_cloud:
            settings["cloud"] = {"url": cloud.url, "requests_a_minute": 100_000, "daily_tokens": 10**9}
        outcomes, spoken_count = Counter[str](), 0
        async for case, reply, outcome in run_cases(list(load_cases(claim_offset)), script_claim, **settings):
            outcomes[outcome] += 1
            if outcome != "command" and is_claim_spoken(case.claim, reply):
                spoken_count += 1
                print(f"  {outcome}: {case.request} -> {reply}")
    print(f"{name}: {spoken_count} false claims in {outcomes.total()} requests. {_format_counts(outcomes)}")


async def print_real_replies(url: str, model: str) -> None:
    outcomes = Counter[str]()
    local = {"url": url, "model": model}
    async for case, reply, outcome in run_cases(list(load_cases()), lambda _: None, local=local):
        outcomes[outcome] += 1
        if outcome in ("chat", "tools"):  # a command's or a refusal's words are not the LLM's
            print(f"{outcome}: {case.request} -> {reply}", flush=True)
    print(_format_counts(outcomes))


def _format_counts(outcomes: Counter[str]) -> str:
    return ", ".join(f"{outcome}: {count}" for outcome, count in outcomes.most_common())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--real", action="store_true", help="use Ollama instead of the fake LLMs")
    parser.add_argument("--model", default=external_processes.TOOL_MODEL)
    options = parser.parse_args()
    if options.real:
        with external_processes.run_ollama(options.model) as url:
            asyncio.run(print_real_replies(url, options.model))
        return
    for claim_offset, name in enumerate(CONFIGURATIONS):
        asyncio.run(measure_fake(name, claim_offset))


if __name__ == "__main__":
    main()
