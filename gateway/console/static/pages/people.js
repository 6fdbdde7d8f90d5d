import { callOperation, state } from "../api.js";
import * as ui from "../components.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatTitle, joinDetails } from "../format.js";
import { createConfirmDialog, createFormDialog, createSubmitHandler, showImportReport } from "../forms.js";

const MAX_VISIBLE_CONTACTS = 100;
const REMOVAL_WARNING =
  "Their devices are revoked, and their memories, lists, reminders, calendar and pictures are deleted for good. What they put on the shopping list, and reminders that they set for others, stay.";

const buildPersonFields = (person = {}) => [
  { name: "name", label: "Name", required: true, value: person.name, maxlength: 80 },
  {
    name: "role",
    label: "Role",
    kind: "choice",
    value: person.role ?? "member",
    options: ["owner", "member", "child", "guest"].map((role) => [role, formatTitle(role)]),
    help: "A child has no cloud, locks or messages, and you can read their words. Nothing of a guest’s is remembered.",
  },
  { name: "local_only", label: "Never use the cloud", kind: "switch", value: person.local_only },
];

async function renderPeople(refresh) {
  const [people, devices] = await Promise.all([callOperation("list_people"), callOperation("list_devices")]);
  const addPerson = createFormDialog("Add a person", "Add", {
    fields: buildPersonFields(),
    onSubmit: (values) => callOperation("add_person", values),
    onDone: refresh,
  });
  const renderPerson = (person) => {
    const savePerson = async ({ name, ...values }) => {
      if (name !== person.name) await callOperation("rename_person", { name: person.id, new_name: name });
      await callOperation("update_person", { name: person.id, ...values });
    };
    const editPerson = createFormDialog("Edit a person", "Save", {
      fields: buildPersonFields(person),
      onSubmit: savePerson,
      onDone: () => dispatchEvent(new Event("authchange")),
    });
    const removePerson = createConfirmDialog(`Remove ${person.name}?`, "Remove", {
      text: REMOVAL_WARNING,
      onSubmit: () => callOperation("remove_person", { name: person.id }),
      onDone: refresh,
    });
    const deviceCount = devices.filter((device) => device.person === person.name).length;
    const cloudNote = person.local_only && "Never uses the cloud";
    const isCurrentUser = person.name === state.owner;
    return ui.renderRow(
      ui.renderAvatar(person.name),
      [person.name, " ", isCurrentUser && ui.renderBadge("You")],
      joinDetails(formatTitle(person.role), formatCount(deviceCount, "device"), cloudNote),
      ui.renderButton("Edit", editPerson, "plain", person.name),
      !isCurrentUser && ui.renderButton("Remove", removePerson, "plain.danger", person.name),
    );
  };
  const list = ui.renderList(people.map(renderPerson));
  return ui.renderCard("The household", ui.renderButton("Add a person", addPerson, "primary"), list);
}

async function renderContacts(refresh) {
  const contacts = (await callOperation("list_contacts")).sort((a, b) => a.name.localeCompare(b.name));
  const formatDetails = (contact) =>
    joinDetails(...contact.nicknames, ...contact.phones, ...contact.emails, ...contact.addresses);
  const renderContact = (contact) => {
    const removeContact = () => callOperation("remove_contact", { contact }).then(refresh);
    const button = ui.renderButton("Remove", removeContact, "plain.danger", contact.name);
    return ui.renderRow(ui.renderAvatar(contact.name || "?"), contact.name, formatDetails(contact), button);
  };
  const list = h(".region");
  const showMatches = (query) => {
    const matches = contacts.filter((contact) =>
      `${contact.name} ${formatDetails(contact)}`.toLowerCase().includes(query.toLowerCase()),
    );
    const omittedCount = matches.length - MAX_VISIBLE_CONTACTS;
    const rows = matches.slice(0, MAX_VISIBLE_CONTACTS).map(renderContact);
    const hint = omittedCount > 0 && h("p.muted", `Search to find ${omittedCount} more.`);
    setChildren(list, ui.renderList(rows, ui.renderEmptyState("people", "No contacts.")), hint);
  };
  showMatches("");
  const addContact = createFormDialog("Add a contact", "Add", {
    fields: [
      { name: "name", label: "Name", required: true },
      { name: "phone", label: "Phone", kind: "tel" },
      { name: "email", label: "E-mail", kind: "email" },
    ],
    onSubmit: (values) => callOperation("add_contact", values),
    onDone: refresh,
  });
  const importContacts = createFormDialog("Import contacts", "Import", {
    fields: [{ name: "file", label: "A vCard or CSV file", kind: "file", required: true }],
    onSubmit: createSubmitHandler("import_contacts"),
    onDone: (report) =>
      refresh().then(() => showImportReport(`Read ${formatCount(report.read, "contact")}.`, report)),
  });
  const clearContacts = createConfirmDialog("Remove all contacts?", "Remove all", {
    text: "You can import them again.",
    onSubmit: () => callOperation("clear_contacts"),
    onDone: refresh,
  });
  return ui.renderCard(
    formatCount(contacts.length, "contact"),
    [ui.renderButton("Import", importContacts), ui.renderButton("Add", addContact, "primary")],
    h("p.muted", "Their names and numbers are hidden from the cloud, and heard better."),
    contacts.length > 0 && ui.renderSearchInput({ oninput: (event) => showMatches(event.target.value) }),
    list,
    contacts.length > 1 && h(".actions", ui.renderButton("Remove all", clearContacts, "plain.danger")),
  );
}

async function renderDoorPin(refresh) {
  const { pin_set: isSet } = await callOperation("get_door_pin_status");
  const pinField = { kind: "password", required: true, inputmode: "numeric", autocomplete: "new-password" };
  const setPin = createFormDialog("The door PIN", "Save", {
    fields: [
      { ...pinField, name: "pin", label: "PIN", help: "4 to 12 digits." },
      { ...pinField, name: "repeated", label: "The PIN again" },
    ],
    onSubmit: ({ pin, repeated }) => {
      if (pin !== repeated) throw new Error("The two PINs differ.");
      return callOperation("set_door_pin", { pin });
    },
    onDone: refresh,
  });
  const clearPin = createConfirmDialog("Remove the PIN?", "Remove", {
    text: "Shared devices will open no door.",
    onSubmit: () => callOperation("clear_door_pin"),
    onDone: refresh,
  });
  const badge = isSet ? ui.renderBadge("Set", "good") : ui.renderBadge("Not set");
  const actions = isSet
    ? [ui.renderButton("Remove the PIN", clearPin), ui.renderButton("Change the PIN", setPin)]
    : ui.renderButton("Set a PIN", setPin, "primary");
  const text = "A shared device asks for it before it unlocks or opens a door. With no PIN, it opens none.";
  return ui.renderCard(["Door PIN ", badge], actions, h("p.muted", text));
}

export const tabs = {
  household: ["Household", renderPeople],
  contacts: ["Contacts", renderContacts],
  doors: ["Door PIN", renderDoorPin],
};
