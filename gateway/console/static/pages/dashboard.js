import { callOperation, state } from "../api.js";
import * as ui from "../components.js";
import { h } from "../dom.js";
import { formatCount, formatDuration } from "../format.js";
import { renderTurnRow } from "./activity.js";
import { getBackupNotices } from "./maintenance.js";
import { renderReminderRow } from "./organizer.js";

export function getHeading() {
  const hour = new Date().getHours();
  return `Good ${hour < 5 || hour >= 18 ? "evening" : hour < 12 ? "morning" : "afternoon"}, ${state.owner}`;
}

const renderStat = (value, label, path) =>
  h("a.card.stat", { href: `#/${path}` }, h("strong", value), h("span.muted", label));

/** Renders one bar per day for `getTotal`, overlaid with a bar for `getPart`. */
function renderBarChart(kind, days, getTotal, getPart, format, legend, describe) {
  const maxValue = Math.max(1, ...days.map(getTotal));
  const formatDate = (day, options) => new Date(`${day.day}T12:00`).toLocaleDateString(undefined, options);
  const columns = days.map((day) => {
    const label = `${formatDate(day, { day: "numeric", month: "long" })}: ${day.turns ? describe(day) : "no turns"}`;
    const sizes = { "--total": getTotal(day) / maxValue, "--part": getPart(day) / maxValue };
    const caption = h("small", formatDate(day, { day: "numeric" }));
    return h("li", { title: label, "aria-label": label, ...sizes }, h(".bars"), caption);
  });
  return h(`.chart.${kind}`, [
    h("small.muted", format(maxValue)),
    h("ol", columns),
    h(".legend", h("span.part", legend[0]), h("span.total", legend[1])),
  ]);
}

const renderLatencyChart = (days) =>
  renderBarChart(
    "latency",
    days,
    (day) => day.slow_ms ?? 0,
    (day) => day.median_ms ?? 0,
    formatDuration,
    ["Typical", "Nine in ten were quicker"],
    (day) => `typically ${formatDuration(day.median_ms)}, nine in ten within ${formatDuration(day.slow_ms)}`,
  );

const renderLocalShareChart = (days) =>
  renderBarChart(
    "local-share",
    days,
    (day) => day.turns,
    (day) => day.at_home,
    (maxValue) => formatCount(maxValue, "turn"),
    ["At home", "Something left the house"],
    (day) => `${day.at_home} of ${day.turns} at home`,
  );

async function renderDashboard() {
  const [days, devices, approvals, turns, reminders, backups] = await Promise.all([
    callOperation("summarize_turns"),
    callOperation("list_devices"),
    callOperation("list_approvals"),
    callOperation("list_turns", { limit: 3 }),
    callOperation("list_reminders"),
    callOperation("get_backup_status").catch((error) => ({ problem: error.message })),
  ]);
  const sumByKey = (key) => days.reduce((total, day) => total + day[key], 0);
  const latest = days.findLast((day) => day.turns);
  const approvalCount = formatCount(approvals.length, "request is", "requests are");
  const approvalText = h("p", `${approvalCount} waiting for your approval.`);
  const backupText = getBackupNotices(backups).join(" ");
  const backupLink = ui.renderLink("Backups", "upkeep/backups", "button.plain");
  const localPercent = Math.floor((100 * sumByKey("at_home")) / sumByKey("turns"));
  const onlineCount = devices.filter((device) => device.online).length;
  const turnRows = turns.map((turn) => h("li", renderTurnRow(turn)));
  const reminderRows = reminders.slice(0, 3).map((entry) => renderReminderRow(entry));
  return [
    approvals.length > 0 && ui.renderNotice("warn", approvalText, ui.renderLink("Review", "approvals")),
    backupText && ui.renderNotice(backups.problem ? "warn" : "info", h("p", backupText), backupLink),
    h(".stats", [
      renderStat(latest ? `${localPercent}%` : "–", "answered at home", "ledger"),
      renderStat(latest ? formatDuration(latest.median_ms) : "–", "usual wait lately", "activity"),
      renderStat(sumByKey("turns").toLocaleString(), "turns in two weeks", "activity"),
      renderStat(`${onlineCount} of ${devices.length}`, "devices connected", "devices"),
    ]),
    h(".columns", [
      latest && ui.renderCard("Wait for an answer", null, renderLatencyChart(days)),
      latest && ui.renderCard("Answered at home", null, renderLocalShareChart(days)),
      ui.renderCard("Lately", ui.renderLink("All", "activity", "button.plain"), [
        ui.renderList(turnRows, ui.renderEmptyState("microphone", "Nobody has said anything yet.")),
      ]),
      ui.renderCard("Coming up", ui.renderLink("All", "everyday", "button.plain"), [
        ui.renderList(reminderRows, ui.renderEmptyState("clock", "No reminders are set.")),
      ]),
    ]),
  ];
}

export const tabs = { home: ["Home", renderDashboard] };
