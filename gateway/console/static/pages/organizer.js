import { callOperation } from "../api.js";
import { createAsyncView } from "../async_views.js";
import * as ui from "../components.js";
import { h, renderIcon } from "../dom.js";
import {
  formatCount,
  formatDateTime,
  formatDay,
  formatOwner,
  formatTime,
  formatTitle,
  joinDetails,
} from "../format.js";
import * as forms from "../forms.js";
import { listVisiblePeople, renderVisibilityNotice } from "../visibility.js";
import { renderMemoryBrowser } from "./memory.js";

const RECURRENCE_OPTIONS = [
  ["", "Once"],
  ["FREQ=DAILY", "Every day"],
  ["FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR", "Every weekday"],
  ["FREQ=WEEKLY", "Every week"],
  ["FREQ=MONTHLY", "Every month"],
  ["FREQ=YEARLY", "Every year"],
];
const IMAGE_PAGE_SIZE = 12;

export function renderReminderRow(entry, ...actions) {
  const repeat =
    entry.repeat && (RECURRENCE_OPTIONS.find(([rule]) => rule === entry.repeat)?.[1] ?? "Repeats");
  const text = entry.hidden ? ui.renderMaskedText(entry.person) : entry.text || formatTitle(entry.kind);
  const detail = joinDetails(
    entry.paused ? "Paused" : formatDateTime(entry.due),
    repeat,
    entry.text && entry.kind !== "reminder" && formatTitle(entry.kind),
    formatOwner(entry.person),
  );
  return ui.renderRow(ui.renderTile("clock"), text, detail, actions);
}

async function renderReminders(refresh) {
  const addReminder = async () =>
    forms.showFormDialog("A new reminder", "Set it", {
      fields: [
        { name: "text", label: "Remind of", required: true },
        { name: "at", label: "When", kind: "datetime-local", required: true },
        { name: "repeat", label: "How often", kind: "choice", options: RECURRENCE_OPTIONS },
        forms.buildPersonField(await callOperation("list_people"), "For"),
      ],
      onSubmit: forms.createSubmitHandler("add_reminder"),
      onDone: refresh,
    });
  const renderEntry = (entry) => {
    const cancelEntry = forms.createConfirmDialog(`Remove this ${entry.kind}?`, "Remove", {
      text: entry.text,
      onSubmit: () => callOperation("cancel_reminder", { id: entry.id }),
      onDone: refresh,
    });
    const button = ui.renderButton("Remove", cancelEntry, "plain.danger", entry.text || entry.kind);
    return renderReminderRow(entry, !entry.hidden && button);
  };
  const rows = (await callOperation("list_reminders")).map(renderEntry);
  const list = ui.renderList(rows, ui.renderEmptyState("clock", "No reminders, alarms or timers are set."));
  const card = ui.renderCard("Coming up", ui.renderButton("Add", addReminder, "primary"), list);
  return [await renderVisibilityNotice(), card];
}

function renderListCard({ name, person, sharedWith = [], items }, refresh) {
  const renderItem = (item) => {
    const removeItem = () => callOperation("remove_list_item", { id: item.id }).then(refresh);
    const onclick = () => ui.runWhileBusy(checkbox, removeItem);
    const props = { type: "button", "aria-label": `Tick off: ${item.text}`, onclick };
    const checkbox = h("button.checkbox", props, renderIcon("check"));
    return ui.renderRow(checkbox, item.text);
  };
  const label = `Add to ${name}, ${formatOwner(person)}`;
  const input = h("input", { "aria-label": label, placeholder: "Add an item…", required: true });
  const addItem = () => callOperation("add_list_item", { name, person, text: input.value }).then(refresh);
  const onsubmit = (event) => {
    event.preventDefault();
    ui.runWhileBusy(input, addItem);
  };
  const shares = sharedWith.length ? `shared with ${sharedWith.map(formatTitle).join(", ")}` : null;
  return ui.renderCard(formatTitle(name), h("span.muted", joinDetails(formatOwner(person), shares)), [
    ui.renderList(items.map(renderItem), null),
    h("form.toolbar", { onsubmit }, input, h("button", "Add")),
  ]);
}

async function renderLists(refresh) {
  const lists = new Map([["shopping,", { name: "shopping", person: null, items: [] }]]);
  for (const item of await callOperation("get_list_items")) {
    const key = [item.list, item.person].join();
    const { list: name, person, shared_with: sharedWith } = item;
    if (!lists.has(key)) lists.set(key, { name, person, sharedWith, items: [] });
    lists.get(key).items.push(item);
  }
  const addList = async () =>
    forms.showFormDialog("A new list", "Start it", {
      fields: [
        { name: "name", label: "Name", required: true },
        { name: "text", label: "First item", required: true },
        forms.buildPersonField(await listVisiblePeople(), "Whose"),
      ],
      onSubmit: forms.createSubmitHandler("add_list_item"),
      onDone: refresh,
    });
  const cards = [...lists.values()].map((list) => renderListCard(list, refresh));
  return [await renderVisibilityNotice(), h(".columns", cards, ui.renderButton("New list", addList, "wide"))];
}

function renderAddNoteButton(refresh) {
  const addNote = async () =>
    forms.showFormDialog("A new note", "Save", {
      fields: [
        { name: "text", label: "Text", kind: "lines", rows: 6, required: true },
        forms.buildPersonField(await listVisiblePeople(), "Whose"),
      ],
      onSubmit: forms.createSubmitHandler("add_note"),
      onDone: refresh,
    });
  return ui.renderButton("Write a note", addNote, "primary");
}

async function renderImages(refresh) {
  const remaining = (await callOperation("list_images")).reverse();
  const renderFigure = (entry) =>
    createAsyncView(async () => {
      const { name, data } = await callOperation("read_image", { id: entry.id });
      const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
      const mediaType = `image/${name.split(".").pop().replace("jpg", "jpeg")}`;
      const image = ui.renderImage(bytes, mediaType, { alt: entry.prompt });
      const deleteImage = forms.createConfirmDialog("Delete this picture?", "Delete", {
        text: entry.prompt,
        onSubmit: () => callOperation("delete_image", { id: entry.id }),
        onDone: refresh,
      });
      const actions = h(".actions", [
        h("a.button.plain", { href: image.src, download: name }, "Save"),
        ui.renderButton("Delete", deleteImage, "plain.danger", entry.prompt),
      ]);
      const details = h(".muted", joinDetails(formatTitle(entry.owner), formatDay(entry.at)));
      return h("figure.card", image, h("figcaption", entry.prompt, details), actions);
    });
  const gallery = h(".gallery");
  const showNextPage = () => {
    gallery.append(...remaining.splice(0, IMAGE_PAGE_SIZE).map(renderFigure));
    moreButton.hidden = !remaining.length;
  };
  const moreButton = ui.renderButton("Show older", showNextPage, "wide");
  showNextPage();
  const emptyText = "No pictures yet. Switch Pictures on in Settings, and ask for one.";
  const emptyState = ui.renderPanel(ui.renderEmptyState("image", emptyText));
  return [await renderVisibilityNotice(), gallery.childElementCount ? [gallery, moreButton] : emptyState];
}

async function renderCalendar(refresh) {
  const people = await listVisiblePeople();
  const listEvents = (person) => callOperation("list_calendar_events", { person });
  const eventLists = await Promise.all([null, ...people.map((person) => person.name)].map(listEvents));
  const events = [...new Map(eventLists.flat().map((event) => [JSON.stringify(event), event])).values()];
  const isAllDay = (event) => !event.start.includes("T");
  const getStart = (event) => Date.parse(isAllDay(event) ? `${event.start}T12:00` : event.start) / 1000;
  const renderEvent = (event) => {
    const time = !isAllDay(event) && formatTime(getStart(event));
    const details = joinDetails(formatDay(getStart(event)), time, event.place, formatTitle(event.calendar));
    return ui.renderRow(ui.renderTile("clock"), event.title, details);
  };
  const importCalendar = forms.createFormDialog("Import a calendar", "Import", {
    fields: [
      { name: "file", label: "An iCalendar (.ics) file", kind: "file", required: true },
      forms.buildPersonField(people, "Whose"),
    ],
    onSubmit: forms.createSubmitHandler("import_calendar"),
    onDone: async (report) => {
      await refresh();
      forms.showImportReport(`Imported ${formatCount(report.events, "event")}.`, report);
    },
  });
  const eventRows = events.sort((a, b) => getStart(a) - getStart(b)).map(renderEvent);
  const list = ui.renderList(eventRows, ui.renderEmptyState("clock", "Nothing is planned."));
  const card = ui.renderCard("The next two weeks", ui.renderButton("Import", importCalendar), list);
  return [await renderVisibilityNotice(), card];
}

export const tabs = {
  reminders: ["Reminders", renderReminders],
  lists: ["Lists", renderLists],
  notes: ["Notes", () => renderMemoryBrowser("notes", "No notes yet.", renderAddNoteButton)],
  pictures: ["Pictures", renderImages],
  calendar: ["Calendar", renderCalendar],
};
