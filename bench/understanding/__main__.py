"""Understanding, judged by the stored state: python -m bench.understanding arguments|dialogs FILE

The rows are model-labelled, in the notation of facts.py. Tune on the dev files only: the test files were
written before the NLU, and are held out.
"""

import argparse
import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bench.report import missed_targets, print_result, read_rows
from bench.understanding import facts
from bench.understanding.hub import open_hub

DEFAULT_NOW = "03-10T14:00"  # a Wednesday
RING_STEP = "[ring]"  # in place of a turn: the clock advances until the next entry fires
YES = {"en": "yes", "zh": "是的"}
ARGUMENTS_TARGET, DIALOGS_TARGET = 0.97, 0.92


@dataclass
class Result:
    row: dict
    verdict: str
    exchanges: list
    stored: list
    confirmed_verdict: str = ""  # of a sentence, after "yes" to the hub's confirmation prompt
    confirmation_count: int = 0  # of a dialog: prompts that its script does not answer


def get_start_time(row):
    return datetime.fromisoformat(f"{facts.YEAR}-{row.get('now', DEFAULT_NOW)}")


def matches_outcome(outcome, initial, stored, exchange, today):
    is_unchanged = Counter(initial) == Counter(stored)
    if outcome == "ask":
        return is_unchanged and exchange.is_question
    if outcome == "chat":
        return is_unchanged and exchange.route != "command"
    expected = facts.parse_facts(outcome)
    state = [fact for fact in expected if fact.kind not in facts.REPLY_KINDS]
    has_state = bool(state) or "none" in outcome.split("; ")
    return (facts.matches_state(state, stored) if has_state else is_unchanged) and all(
        facts.matches_reply(fact, exchange.reply, today) for fact in expected if fact not in state
    )


def judge_state(row, initial, stored, exchange):
    today = get_start_time(row).date()
    if any(matches_outcome(outcome, initial, stored, exchange, today) for outcome in row["expected"]):
        return "right"
    expected = facts.parse_facts("; ".join(row["expected"]))
    added, removed = facts.subtract_facts(stored, initial), facts.subtract_facts(initial, stored)

    def is_expected(stored_fact, matches):
        return any(matches(fact, stored_fact) for fact in expected)

    # A compound request may run one part, and ask about another.
    if exchange.is_question and not removed and all(is_expected(fact, facts.matches_fact) for fact in added):
        return "asked"
    values = [fact for fact in added if fact.seconds or fact.starts or facts.has_quantity(fact)]
    if not all(is_expected(fact, facts.matches_values) for fact in values):
        return "wrong value"
    expects_reply = row["expected"] == ["chat"] or any(fact.kind in facts.REPLY_KINDS for fact in expected)
    return (
        "wrong" if added or removed or (expects_reply and exchange.route == "command") else "not understood"
    )


async def run_sentence(conversation, row, initial):
    exchange = await conversation.run_turn(row["text"])
    stored = await conversation.read_facts()
    result = Result(row, judge_state(row, initial, stored, exchange), conversation.exchanges, stored)
    if result.verdict == "asked" and exchange.is_confirmation:
        exchange = await conversation.run_turn(YES[row["language"]])
        result.stored = await conversation.read_facts()
        result.confirmed_verdict = judge_state(row, initial, result.stored, exchange)
    return result


async def run_dialog(conversation, row, initial):
    """A scripted turn that answers a confirmation prompt starts with "?"."""
    confirmation_count = 0
    for text, next_text in zip(row["turns"], [*row["turns"][1:], ""], strict=True):
        if text == RING_STEP:
            await conversation.fire_next_entry()
        elif (await conversation.run_turn(text.lstrip("?"))).is_confirmation and not next_text.startswith(
            "?"
        ):
            confirmation_count += 1
            await conversation.run_turn(YES[row["language"]])
    stored = await conversation.read_facts()
    verdict = judge_state(row, initial, stored, conversation.exchanges[-1])
    return Result(row, verdict, conversation.exchanges, stored, confirmation_count=confirmation_count)


async def run_rows(rows, run_row):
    expected = facts.parse_facts("; ".join(outcome for row in rows for outcome in row["expected"]))
    places = {fact.subject for fact in expected if fact.kind == "weather"} - {"home"}
    # Rows with the same start time share a hub, unless they advance its clock.
    groups, results = defaultdict(list), []
    for index, row in enumerate(rows):
        groups[get_start_time(row), index if RING_STEP in row.get("turns", ()) else None].append(row)
    for (now, _), group in groups.items():
        async with open_hub(now, places) as hub:
            for row in group:
                async with hub.open_conversation(row["language"]) as conversation:
                    await conversation.store_facts(facts.parse_facts(row.get("given", "")))
                    results.append(await run_row(conversation, row, await conversation.read_facts()))
    return results


def print_transcript(result):
    row, verdict = result.row, ", then ".join(filter(None, (result.verdict, result.confirmed_verdict)))
    print(f"[{verdict}] {row['kind']}", *(f"({key}: {row[key]})" for key in ("now", "given") if key in row))
    for exchange in result.exchanges:
        route = "" if exchange.route == "command" else f"({exchange.route}) "
        print(f"  {exchange.text} -> {route}{exchange.reply}")
    if result.verdict != "right":
        print(f"  expected: {' | '.join(row['expected'])}\n  stored: {'; '.join(map(str, result.stored))}")


def report_rate(metric, results, verdicts, target=None):
    count = sum(result.verdict in verdicts for result in results)
    is_met = target and count >= target * len(results)
    print_result(metric, f"{count} of {len(results)} ({count / len(results):.1%})", is_met)


def report_totals(metric, results, verdicts, target):
    report_rate(metric, results, verdicts, target)
    for language in sorted({result.row["language"] for result in results}):
        report_rate(
            f"  {language}", [result for result in results if result.row["language"] == language], verdicts
        )


def report_arguments(results):
    report_totals("Right or asked", results, ("right", "asked"), ARGUMENTS_TARGET)
    report_rate("Right", results, ("right",))
    report_rate("Asked, although the sentence is complete", results, ("asked",))
    confirmed = [result.confirmed_verdict for result in results if result.confirmed_verdict]
    print_result(
        "  confirmations that were right after a yes", f"{confirmed.count('right')} of {len(confirmed)}"
    )
    report_rate("Not understood", results, ("not understood",))
    report_rate("Wrong", results, ("wrong", "wrong value"))
    count = sum(result.verdict == "wrong value" for result in results)
    print_result("  wrong times or quantities that were executed", count, not count)


def report_dialogs(results):
    report_totals("Dialogs that end in the right state", results, ("right",), DIALOGS_TARGET)
    print_result("Confirmations outside the script", sum(result.confirmation_count for result in results))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=("arguments", "dialogs"))
    parser.add_argument("file", type=Path)
    parser.add_argument("--kind", nargs="+", help="run only the rows of these kinds")
    parser.add_argument("--show-failures", action="store_true", help="print each row that is not right")
    parser.add_argument("--show-all", action="store_true", help="print every row")
    arguments = parser.parse_args()
    rows = [row for row in read_rows(arguments.file) if not arguments.kind or row["kind"] in arguments.kind]
    if not rows:
        parser.error("no row was selected")
    is_dialogs = arguments.benchmark == "dialogs"
    results = asyncio.run(run_rows(rows, run_dialog if is_dialogs else run_sentence))
    for result in results:
        if arguments.show_all or (arguments.show_failures and result.verdict != "right"):
            print_transcript(result)
    (report_dialogs if is_dialogs else report_arguments)(results)
    raise SystemExit(bool(missed_targets))


if __name__ == "__main__":
    main()
