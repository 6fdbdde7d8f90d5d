import { callOperation } from "../api.js";
import { createAsyncView, createPagedList } from "../async_views.js";
import * as ui from "../components.js";
import { h } from "../dom.js";
import { formatCount, formatDay, formatOwner, joinDetails } from "../format.js";
import { createConfirmDialog, createFormDialog } from "../forms.js";
import { renderVisibilityNotice } from "../visibility.js";

export const description = "What Hearth remembers. It is encrypted on the hub.";

const KINDS = { note: "Note", said: "Said in passing", document: "From a document" };
const DELETION_WARNING =
  "So do the conversation that told of it, and answers that repeat it. This cannot be undone.";

const DELETED_NOUNS = {
  memories: ["memory", "memories"],
  turns: ["turn"],
  replies: ["answer"],
  list_items: ["list item"],
  reminders: ["reminder"],
  alarms: ["alarm"],
  timers: ["timer"],
  actions: ["scheduled action"],
  events: ["calendar event"],
  pictures: ["picture"],
  announcements: ["announcement"],
  approvals: ["request for approval", "requests for approval"],
  jobs: ["running job"],
  egress_entries: ["record of what was sent", "records of what was sent"],
};
const RETAINED_LABELS = {
  others_items: "other people's items",
  subscriptions: "a subscribed calendar",
  documents: "documents",
  providers: "what was already sent to an online service",
  backups: "any copy in a backup",
};

function describeDeletion(result) {
  const deleted = Object.entries(DELETED_NOUNS)
    .filter(([key]) => result[key])
    .map(([key, nouns]) => formatCount(result[key], ...nouns));
  const retained = (result.retained ?? []).map((key) => RETAINED_LABELS[key]);
  const summary = deleted.length ? `Forgot ${deleted.join(", ")}.` : "Nothing was deleted.";
  return retained.length ? `${summary} Not deleted: ${retained.join(", ")}.` : summary;
}

function renderMemory(memory, refresh) {
  const selector = { id: memory.id, person: memory.person };
  const editMemory = createFormDialog("Edit", "Save", {
    fields: [{ name: "text", label: "Text", kind: "lines", rows: 6, value: memory.text, required: true }],
    onSubmit: ({ text }) => callOperation("edit_memory", { ...selector, text }),
    onDone: refresh,
  });
  const deleteMemory = createConfirmDialog("Forget this?", "Forget", {
    text: `It goes for good. ${DELETION_WARNING}`,
    onSubmit: () =>
      callOperation("delete_memories", { selector: "id", value: memory.id, person: memory.person }),
    onDone: refresh,
  });
  const createHandler = (operation) => () => callOperation(operation, selector).then(refresh);
  const badges = [
    memory.state === "quarantined" && ui.renderBadge("In quarantine", "warn"),
    memory.state === "superseded" && ui.renderBadge("Out of date"),
    memory.local_only && ui.renderBadge("Stays at home", "good"),
  ];
  const isEditable = memory.kind !== "document";
  return ui.renderRow(
    null,
    h("span.prose", memory.text),
    [joinDetails(formatOwner(memory.person), KINDS[memory.kind], formatDay(memory.at)), " ", badges],
    isEditable && memory.state !== "quarantined" && ui.renderButton("Edit", editMemory, "plain", memory.text),
    memory.state === "current"
      ? ui.renderButton("Quarantine", createHandler("quarantine_memory"), "plain", memory.text)
      : ui.renderButton("Restore", createHandler("restore_memory"), "plain", memory.text),
    isEditable && ui.renderButton("Forget", deleteMemory, "plain.danger", memory.text),
  );
}

/** A searchable list of one category of memories. `renderAction(refresh)` adds a toolbar button. */
export async function renderMemoryBrowser(category, emptyText, renderAction) {
  const search = ui.renderSearchInput({ maxlength: 1000 });
  const list = createAsyncView((refresh) =>
    createPagedList(
      (page) => callOperation("browse_memories", { category, query: search.value, ...page }),
      30,
      (memory) => renderMemory(memory, refresh),
      ui.renderEmptyState("memory", search.value ? "Nothing matches." : emptyText),
    ),
  );
  let debounceTimer;
  search.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(list.refresh, 300);
  });
  const toolbar = h(".toolbar", search, renderAction?.(list.refresh));
  return [await renderVisibilityNotice(), toolbar, ui.renderPanel(list)];
}

function renderDeleteSubjectButton(refresh) {
  const deleteSubject = createConfirmDialog("Forget a subject", "Forget", {
    text: "Every memory, turn, list item, reminder, calendar event and picture that holds these words goes for good. Those of people whose words are hidden stay.",
    fields: [{ name: "value", label: "A name or a subject", required: true }],
    onSubmit: ({ value }) => callOperation("delete_memories", { selector: "about", value }),
    onDone: (result) => {
      ui.showToast(describeDeletion(result));
      return refresh();
    },
  });
  return ui.renderButton("Forget a subject", deleteSubject);
}

function renderDocument({ path, problem, passages }) {
  const tile = ui.renderTile("memory", problem ? "bad" : "");
  return ui.renderRow(tile, path, problem ?? formatCount(passages, "passage"));
}

async function renderDocuments() {
  const rows = (await callOperation("index_documents")).map(renderDocument);
  return ui.renderPanel(ui.renderList(rows, ui.renderEmptyState("memory", NO_DOCUMENTS)));
}

const NO_DOCUMENTS = "Name a folder of documents in Settings, and Hearth can answer from them.";
const NO_MEMORIES = "Nothing yet. Say “remember that…”.";
const NO_QUARANTINE = "Nothing is held. Text that reads like an order to Hearth waits here, unused.";

export const tabs = {
  all: ["Memories", () => renderMemoryBrowser("all", NO_MEMORIES, renderDeleteSubjectButton)],
  quarantine: ["Quarantine", () => renderMemoryBrowser("quarantine", NO_QUARANTINE)],
  documents: ["Documents", renderDocuments],
};
