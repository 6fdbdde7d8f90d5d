import { callOperation } from "../api.js";
import { createLazyDetails, createPagedList } from "../async_views.js";
import * as ui from "../components.js";
import { h } from "../dom.js";
import { formatDateTime, formatDuration, formatOwner, formatTitle, joinDetails } from "../format.js";
import { renderVisibilityNotice } from "../visibility.js";

export const description = "Each turn, from the last word to the first sound.";

const ROUTES = { command: "Command", chat: "Chat", tools: "Tools" };
const STAGES = {
  waiting: "Still listening",
  asr: "Hearing",
  route: "Routing",
  recall: "Recalling",
  first_token: "Thinking",
  first_words: "First words",
  tts: "Voice",
  rest: "The rest",
};

export const renderTurnRow = (turn) =>
  h(".row", [
    turn.person ? ui.renderAvatar(turn.person) : ui.renderTile("home"),
    h(".content", [
      h(".main", turn.hidden ? ui.renderMaskedText(turn.person) : turn.said),
      h(".muted", joinDetails(formatOwner(turn.person), turn.device, formatDateTime(turn.at))),
    ]),
    h(".badges", [
      ui.renderBadge(ROUTES[turn.route] ?? turn.route),
      turn.left ? ui.renderBadge("Left the house", "external") : ui.renderBadge("At home", "good"),
    ]),
    turn.ms != null && h("span.muted.duration", formatDuration(turn.ms)),
  ]);

function renderWaterfall({ spans, timings }) {
  const originMs = Math.min(0, ...spans.map((span) => span.start));
  const totalMs = Math.max(1, ...spans.map((span) => span.start + span.ms)) - originMs;
  const bars = spans.map(({ name, start, ms, is_call }) =>
    h(is_call ? "li.call" : `li.stage-${name}`, [
      h("span", is_call ? formatTitle(name) : STAGES[name]),
      h(".track", h(".span", { "--start": (start - originMs) / totalMs, "--length": ms / totalMs })),
      h("span.muted", formatDuration(ms)),
    ]),
  );
  const firstAudioMs = timings.first_sound;
  const markers = { "--first-audio": (firstAudioMs - originMs) / totalMs, "--zero": -originMs / totalMs };
  const selector = firstAudioMs == null ? "ol.waterfall" : "ol.waterfall.has-audio";
  return [
    h(selector, { "aria-label": "Stages", ...markers }, bars),
    h("small.muted", [
      "The solid line is the end of the request. ",
      firstAudioMs != null && `The dotted one is the first sound, ${formatDuration(firstAudioMs)} later.`,
    ]),
  ];
}

function renderToolCall({ tool, hidden, arguments: args, decision, result }) {
  const heading = h("h3", `Tool: ${tool}`);
  if (hidden) return h(".inset", heading);
  const details = ui.renderDefinitionList([
    ["With", Object.keys(args ?? {}).length && h("code", JSON.stringify(args))],
    ["Decision", decision],
    ["Result", joinDetails(result.status, result.message.slice(0, 1000), result.diagnosis)],
  ]);
  return h(".inset", heading, details);
}

async function renderTurnDetails(id) {
  const turn = await callOperation("trace_turn", { turn: id });
  const egressPairs = turn.left.map((entry) => ["Sent to", joinDetails(entry.to, entry.outcome, entry.why)]);
  const summary = ui.renderDefinitionList([["Said", turn.said], ["Answer", turn.reply], ...egressPairs]);
  return [summary, renderWaterfall(turn), turn.calls.map(renderToolCall)];
}

async function renderActivity() {
  const renderTurn = (turn) =>
    h("li", [createLazyDetails(renderTurnRow(turn), () => renderTurnDetails(turn.id))]);
  const loadPage = (page) => callOperation("list_turns", page);
  const emptyState = ui.renderEmptyState("activity", "No turns yet.");
  const list = await createPagedList(loadPage, 30, renderTurn, emptyState);
  return [await renderVisibilityNotice(), ui.renderPanel(list)];
}

export const tabs = { turns: ["Turns", renderActivity] };
