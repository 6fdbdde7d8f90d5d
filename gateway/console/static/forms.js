// Fields, forms and dialogs.

import { callAuth, callOperation, state } from "./api.js";
import { runWhileBusy, showToast } from "./components.js";
import { h, setChildren } from "./dom.js";
import { lockButtonUnderTap } from "./taps.js";

const MAX_FILE_MIB = 32;

let idCounter = 0;

/** `options` holds values or [value, label] pairs. For a text field they are suggestions. */
export function renderField({ name, label, kind = "text", value, options = [], help, ...props }) {
  const id = `field-${++idCounter}`;
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const optionElements = pairs.map(([optionValue, text]) => h("option", { value: optionValue }, text));
  const suggestions =
    kind === "text" && optionElements.length > 0 && h("datalist", { id: `${id}-list` }, optionElements);
  const commonProps = { id, name, "aria-describedby": help && `${id}-help`, ...props };
  let control;
  if (kind === "choice") control = h("select", commonProps, optionElements);
  else if (kind === "lines") control = h("textarea", { rows: 3, ...commonProps });
  else {
    const type = kind === "switch" ? "checkbox" : kind;
    const inputProps = { list: suggestions && suggestions.id, step: kind === "number" && "any" };
    control = h("input", { type, autocomplete: "off", ...inputProps, ...commonProps });
  }
  if (kind === "switch") control.checked = Boolean(value);
  else if (value != null) control.value = value;
  const helpText = help && h("small.muted", { id: `${id}-help` }, help);
  return h(`.field.is-${kind}`, h("label", { for: id }, label), control, suggestions, helpText);
}

export function readFormValues(element) {
  const readValue = (control) =>
    control.type === "checkbox" ? control.checked : (control.files?.[0] ?? control.value);
  return Object.fromEntries(
    [...element.querySelectorAll("[name]")].map((control) => [control.name, readValue(control)]),
  );
}

/** An error from `onSubmit` is displayed in the form, which keeps its input. */
export function renderForm({ fields = [], submitLabel, onSubmit, kind = "", danger, secondaryButton }) {
  const errorText = h("p.error", { role: "alert" });
  const submitButton = h(danger ? "button.danger" : "button.primary", submitLabel);
  const controls = fields.map((field) => (field instanceof Node ? field : field && renderField(field)));
  const element = h(`form.${kind}`, controls, errorText, h(".actions", secondaryButton, submitButton));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    setChildren(errorText);
    const showError = (message) => setChildren(errorText, message);
    runWhileBusy(submitButton, () => onSubmit(readFormValues(element)), showError);
  });
  return element;
}

function openDialog(heading, content) {
  const id = `dialog-${++idCounter}`;
  const dialog = h("dialog", { "aria-labelledby": id, onclose: () => dialog.remove() });
  const closeDialog = () => {
    dialog.close();
    lockButtonUnderTap();
  };
  dialog.append(h("h2", { id }, heading), h(".region", content(closeDialog)));
  document.body.append(dialog);
  dialog.showModal();
  lockButtonUnderTap();
  return dialog;
}

/** `onDone` receives the result of `onSubmit`, after the dialog has closed. */
export function showFormDialog(heading, submitLabel, { text, onSubmit, onDone, ...rest }) {
  openDialog(heading, (closeDialog) => [
    text && h("p.muted", text),
    renderForm({
      ...rest,
      submitLabel,
      secondaryButton: h("button", { type: "button", onclick: closeDialog }, "Cancel"),
      onSubmit: async (values) => {
        const result = await onSubmit(values);
        closeDialog();
        await onDone?.(result);
      },
    }),
  ]);
}

/** Returns a function that shows the dialog. */
export const createFormDialog = (heading, submitLabel, options) => () =>
  showFormDialog(heading, submitLabel, options);

/** Like `createFormDialog`, for destructive actions. */
export const createConfirmDialog = (heading, submitLabel, options) =>
  createFormDialog(heading, submitLabel, { ...options, danger: true });

export const showMessageDialog = (heading, ...content) =>
  openDialog(heading, (closeDialog) => [
    content,
    h(".actions", h("button.primary", { onclick: closeDialog }, "Done")),
  ]);

/** Uses a dialog if anything was skipped, since a toast disappears before it can be read. */
export function showImportReport(summary, { added, merged, skipped, warnings, ignored = [] }) {
  const text = `${summary} ${added} added, ${merged} merged, ${skipped} skipped.`;
  if (!warnings.length && !ignored.length) return showToast(text);
  return showMessageDialog("Import finished", [
    h("p", text),
    ignored.length > 0 && h("p.muted", `Ignored columns and fields: ${ignored.join(", ")}`),
    warnings.length > 0 && h("ul", ...warnings.map((warning) => h("li", warning))),
  ]);
}

/** Shows a modal dialog until the hub has restarted. */
export async function waitForRestart() {
  const dialog = h(
    "dialog.centered",
    { "aria-label": "Restarting", oncancel: (event) => event.preventDefault() },
    h(".spinner"),
    h("h2", "Hearth is restarting"),
    h("p.muted", "It is usually quick. A new model takes as long as its download."),
  );
  const previousRunId = state.run;
  document.body.append(dialog);
  dialog.showModal();
  do await new Promise((resolve) => setTimeout(resolve, 1000));
  while (((await callAuth("get_state").catch(() => ({}))).run ?? previousRunId) === previousRunId);
  dialog.remove();
}

function readFileAsBase64(file) {
  if (file.size > MAX_FILE_MIB << 20) throw new Error(`${file.name} is larger than ${MAX_FILE_MIB} MiB.`);
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",").pop());
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** Returns an `onSubmit` that calls `operation` with the non-empty values. `file` is sent in base64. */
export const createSubmitHandler = (operation) => async (values) => {
  const nonEmptyValues = Object.fromEntries(Object.entries(values).filter(([, value]) => value !== ""));
  if (values.file) nonEmptyValues.file = await readFileAsBase64(values.file);
  return callOperation(operation, nonEmptyValues);
};

/** The value is a person's id, which survives a rename. `selectedName` is the initial selection. */
export const buildPersonField = (people, label, selectedName) => ({
  name: "person",
  label,
  kind: "choice",
  value: people.find((person) => person.name === selectedName)?.id,
  options: [["", "The household"], ...people.map((person) => [person.id, person.name])],
});

export const buildPasswordField = (name, label, isNew = false) => ({
  name,
  label,
  kind: "password",
  required: true,
  autocomplete: isNew ? "new-password" : "current-password",
  help: isNew ? "At least 10 characters. A few words make a good one." : undefined,
});
