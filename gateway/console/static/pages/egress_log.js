import { callOperation } from "../api.js";
import { createLazyDetails, createPagedList } from "../async_views.js";
import * as ui from "../components.js";
import { h } from "../dom.js";
import { formatCount, formatDateTime, formatOwner, joinDetails } from "../format.js";
import { renderVisibilityNotice } from "../visibility.js";

export const description =
  "What was said, beside what was sent. Everything is written here before it leaves.";

const highlightPlaceholders = (text) =>
  text.split(/(<[A-Z_]+_\d+>)/).map((part, index) => (index % 2 ? h("mark", part) : part));

async function renderPayload(place) {
  const { url, why, sent } = await callOperation("get_egress_record", { place });
  const summary = ui.renderDefinitionList(Object.entries({ Address: url, Because: why }));
  return [summary, h("pre", { tabindex: 0 }, highlightPlaceholders(sent ?? ""))];
}

function renderRecord(record) {
  const renderColumn = (label, text, fallback) =>
    h(".inset", h("h3", label), text ? h("p", text) : h("p.muted", fallback));
  const renderContent = () => [
    h(".comparison", [
      renderColumn("Said at home", record.said, `Nothing on record. It left for ${record.why}.`),
      renderColumn("Sent", record.sent && highlightPlaceholders(record.sent), "Forgotten since."),
    ]),
    record.sent && createLazyDetails("Everything that was sent", () => renderPayload(record.place)),
  ];
  const isVerbatim = record.outcome === "verbatim";
  const details = joinDetails(
    formatOwner(record.person),
    formatDateTime(record.at),
    !isVerbatim && record.outcome,
    record.tokens > 0 && formatCount(record.tokens, "token"),
  );
  const badge = isVerbatim ? ui.renderBadge("As it was", "warn") : ui.renderBadge("Redacted", "good");
  const summary = h(".row", h(".content", h(".main", `To ${record.to}`), h(".muted", details)), badge);
  return h("li.entry", summary, record.hidden ? ui.renderMaskedText(record.person) : renderContent());
}

async function renderEgressLog() {
  const loadPage = (page) => callOperation("list_egress_records", page);
  const emptyState = ui.renderEmptyState("home", "Nothing has left the house.");
  const list = await createPagedList(loadPage, 15, renderRecord, emptyState);
  return [await renderVisibilityNotice(), ui.renderPanel(list)];
}

export const tabs = { ledger: ["Ledger", renderEgressLog] };
