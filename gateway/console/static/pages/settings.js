import { callOperation, refreshState } from "../api.js";
import * as ui from "../components.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatDuration, formatTitle, LANGUAGES } from "../format.js";
import { readFormValues, renderField, renderForm, showFormDialog, waitForRestart } from "../forms.js";

export const description = "Changes are checked first. Saving restarts the hub for a moment.";

function formatOption(option) {
  const voice = option.match(/^[a-z]{2}_[A-Z]{2}-(\w+)-\w+$/);
  return LANGUAGES[option] ?? (option.includes("/") ? option : formatTitle(voice?.[1] ?? option));
}

/** Returns the initial value of a setting's input. */
const formatInputValue = ({ kind, value }) =>
  kind === "switch" ? value : kind === "lines" ? value.join("\n") : String(value ?? "");

function renderSetting({ key, kind, value, offers, ...props }) {
  const buildChoice = (option) => [option, formatOption(option)];
  const options = kind === "choice" ? [...new Set([...offers, value])].map(buildChoice) : offers;
  const inputProps = { autocapitalize: "off", spellcheck: "false", value: formatInputValue({ kind, value }) };
  return renderField({
    ...props,
    ...inputProps,
    name: key,
    options,
    kind: kind === "prose" ? "lines" : kind,
  });
}

/** An empty input is null, which selects the default. */
function parseInputValue({ kind }, input) {
  if (kind === "switch") return input;
  const lines = input.split("\n").map((line) => line.trim());
  if (kind === "lines") return lines.filter(Boolean);
  if (!input.trim()) return null;
  return kind === "number" ? Number(input) : input.trim();
}

function diffSettings(groups, values) {
  const [changes, keys] = [{}, {}];
  for (const { section, on, fields } of groups) {
    if (section && values[section] !== on) changes[section] = values[section];
    if (section && !values[section]) continue;
    for (const field of fields) {
      const value = parseInputValue(field, values[field.key]);
      const before = parseInputValue(field, formatInputValue(field));
      if (JSON.stringify(value) !== JSON.stringify(before)) changes[field.key] = value;
    }
    if (values[`${section}:key`] || values[`${section}:no-key`]) keys[section] = values[`${section}:key`];
  }
  return { changes, keys };
}

function renderConnectionTest(group) {
  const outcome = h("p", { role: "status" });
  const showOutcome = (variant, text) => setChildren(outcome, h(`span.${variant}`, text));
  const testConnection = async () => {
    const { changes, keys } = diffSettings([group], readFormValues(control.form));
    setChildren(outcome);
    const { ms } = await callOperation("check_cloud_connection", { changes, key: keys.cloud ?? null });
    showOutcome("success", `It works, and answered in ${formatDuration(ms)}.`);
  };
  const onclick = () => ui.runWhileBusy(control, testConnection, (message) => showOutcome("error", message));
  const control = h("button", { type: "button", onclick }, "Test the connection");
  return h(".connection-test", control, outcome);
}

/** Has no `name`, so it is not submitted. It only fills in `cloud.url` and `cloud.model`. */
function renderPresetField(presets) {
  const onchange = ({ target }) => {
    const preset = presets.find((candidate) => candidate.name === target.value);
    if (!preset) return;
    target.form.elements.namedItem("cloud.url").value = preset.url;
    target.form.elements.namedItem("cloud.model").value = preset.model;
  };
  return renderField({
    label: "Provider",
    kind: "choice",
    options: [["", "Choose…"], ...presets.map((candidate) => candidate.name)],
    help: "Fills in the address and the model. For Azure, replace RESOURCE in the address with your own.",
    onchange,
  });
}

function renderGroup(group) {
  const { section, secret, has_secret } = group;
  const help = has_secret
    ? "One is set, and is never shown. It goes only to the address that it was set for."
    : "It is kept encrypted, and never shown again.";
  const secretProps = {
    kind: "password",
    autocomplete: "new-password",
    placeholder: has_secret && "Unchanged",
  };
  const fieldset = h(".fields", { hidden: !group.on }, [
    group.presets && renderPresetField(group.presets),
    group.fields.map(renderSetting),
    secret && renderField({ name: `${section}:key`, label: secret, help, ...secretProps }),
    has_secret && renderField({ name: `${section}:no-key`, label: "Remove the saved one", kind: "switch" }),
    section === "cloud" && renderConnectionTest(group),
  ]);
  const onchange = (event) => (fieldset.hidden = !event.target.checked);
  const toggleProps = { name: section, checked: group.on, "aria-label": `Use ${group.title}`, onchange };
  const toggle = section && h("input", { type: "checkbox", ...toggleProps });
  const header = h("header", h("h2", group.title), toggle);
  return ui.renderPanel(header, group.about && h("p.muted", group.about), fieldset);
}

/** Replaces the settings key in the error message with the field's label, and focuses the field. */
function rethrowWithFieldLabel(error, form) {
  const [key] = error.message.split(":");
  const control = form.elements.namedItem(key);
  if (!control?.labels?.length) throw error;
  control.focus();
  throw new Error(control.labels[0].textContent + error.message.slice(key.length));
}

/** Describes what a retention period of `days` would delete now, or returns null if nothing. */
async function describeRetentionLoss(days) {
  if (!(Number.isInteger(days) && days > 0)) return null; // saving reports an invalid value
  const { memories, turns } = await callOperation("preview_retention", { days, default_only: true });
  if (!memories && !turns) return null;
  const counts = `${formatCount(memories, "memory", "memories")} and ${formatCount(turns, "turn")}`;
  return `${counts} are older than ${formatCount(days, "day")}, and go for good.`;
}

async function renderSettings(refresh) {
  const { groups, refused } = await callOperation("get_settings_form");
  const saveSettings = async (requested) => {
    await callOperation("save_settings", requested).catch((error) => rethrowWithFieldLabel(error, form));
    await waitForRestart();
    await refreshState();
    await refresh();
    if ((await callOperation("get_settings_form")).refused) scrollTo(0, 0);
    else ui.showToast("Saved.");
  };
  const onSubmit = async (values) => {
    const requested = diffSettings(groups, values);
    if (!Object.keys({ ...requested.changes, ...requested.keys }).length)
      return ui.showToast("Nothing has changed.");
    const warning = await describeRetentionLoss(requested.changes["memory.retention_days"]);
    if (!warning) return saveSettings(requested);
    const options = { text: warning, danger: true, onSubmit: () => saveSettings(requested) };
    showFormDialog("Forget older memories?", "Forget and save", options);
  };
  const fields = groups.map(renderGroup);
  const form = renderForm({ fields, submitLabel: "Save and restart", kind: "settings", onSubmit });
  form.addEventListener("input", () => form.classList.add("dirty"));
  const rollbackText = `The hub could not start with your last change, so it was undone. ${refused}`;
  return [refused && ui.renderNotice("bad", h("p", { role: "alert" }, rollbackText)), form];
}

export const tabs = { settings: ["Settings", renderSettings] };
