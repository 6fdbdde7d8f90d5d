// The setup, invitation and sign-in pages.

import { callAuth, callAuthAndRender, state } from "./api.js";
import { renderAuthPage, renderLink, renderNotice, renderPanel } from "./components.js";
import { h } from "./dom.js";
import { buildPasswordField, renderForm } from "./forms.js";

const renderAuthForm = (submitLabel, onSubmit, fields) =>
  renderPanel(renderForm({ fields, submitLabel, kind: "stretch", onSubmit }));

// Password managers need a username to store the password under.
const renderUsernameField = () => h("input", { hidden: true, autocomplete: "username", value: "hearth" });

async function authenticateAndRedirect(action, values) {
  await callAuth(action, values);
  location.replace("#/talk"); // also removes the consumed code from the URL
}

export async function renderSetupPage(code) {
  try {
    await callAuth("validate_setup_link", { code });
  } catch (error) {
    const notice = renderNotice("bad", h("p", error.message));
    return renderAuthPage("Hearth", "", notice, state.set_up && renderLink("Sign in", ""));
  }
  const onSubmit = async ({ repeated, ...values }) => {
    if (repeated !== values.password) throw new Error("The two passwords differ.");
    await authenticateAndRedirect("complete_setup", { code, ...values });
  };
  const fields = [
    !state.set_up && { name: "name", label: "Your first name", required: true, autocomplete: "given-name" },
    renderUsernameField(),
    buildPasswordField("password", "Password", true),
    { ...buildPasswordField("repeated", "The password again", true), help: undefined },
  ];
  const [heading, text] = state.set_up
    ? ["Choose a new password", "Every other browser will be signed out."]
    : ["Welcome to Hearth", "Choose the owner’s password. Then you can say hello."];
  return renderAuthPage(heading, text, renderAuthForm("Continue", onSubmit, fields));
}

// Requires a click, so that a link preview in a chat app does not consume the code.
export function renderJoinPage(code) {
  const text = "Talk to Hearth from this browser. It hears you only while you hold the button.";
  const onSubmit = () => authenticateAndRedirect("accept_invitation", { code });
  return renderAuthPage("You’re invited", text, renderAuthForm("Join", onSubmit));
}

export function renderSignInPage() {
  if (!state.set_up) {
    const text = "Open the link that the hub printed as it started. “hearth console” prints another.";
    return renderAuthPage("Welcome to Hearth", text);
  }
  const fields = [renderUsernameField(), { ...buildPasswordField("password", "Password"), autofocus: true }];
  const hint = "Forgotten it? On the hub’s machine, “hearth console” prints a link that sets a new one.";
  return renderAuthPage("Welcome home", "Sign in with the owner’s password.", [
    renderAuthForm("Sign in", (values) => callAuthAndRender("sign_in", values), fields),
    h("small.muted", hint),
    state.device && renderLink("Back to talking", "talk"),
  ]);
}
