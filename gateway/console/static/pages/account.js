import { callAuth, callAuthAndRender } from "../api.js";
import * as ui from "../components.js";
import { h } from "../dom.js";
import { formatDay, formatTitle } from "../format.js";
import { buildPasswordField, createFormDialog } from "../forms.js";

async function renderAccount(refresh) {
  const trustRequest = fetch("trust.json").then((response) => response.json());
  const [sessions, trust] = await Promise.all([callAuth("list_sessions"), trustRequest]);
  const renderSession = ({ id, browser, seen, this: isCurrent }) => {
    const endSession = () => callAuth("end_session", { session: id }).then(refresh);
    return ui.renderRow(
      ui.renderTile("account", isCurrent ? "good" : ""),
      [formatTitle(browser), " ", isCurrent && ui.renderBadge("This browser")],
      `Last used: ${formatDay(seen)}`,
      isCurrent
        ? ui.renderButton("Sign out", () => callAuthAndRender("sign_out"), "plain.danger")
        : ui.renderButton("End", endSession, "plain.danger", browser),
    );
  };
  const onSubmit = ({ repeated, ...values }) => {
    if (repeated !== values.new_password) throw new Error("The two passwords differ.");
    return callAuth("change_password", values);
  };
  const changePassword = createFormDialog("Change the password", "Change", {
    text: "Every other browser will be signed out.",
    fields: [
      buildPasswordField("password", "Present password"),
      buildPasswordField("new_password", "New password", true),
      { ...buildPasswordField("repeated", "The new one again", true), help: undefined },
    ],
    onSubmit,
    onDone: () => refresh().then(() => ui.showToast("The password is changed.")),
  });
  const sessionList = ui.renderList(sessions.map(renderSession));
  return [
    ui.renderCard("Signed in", ui.renderButton("Change the password", changePassword), sessionList),
    ui.renderCard("The hub’s certificate", h("a.button", { href: "hearth-ca.crt" }, "Download"), [
      h("p.muted", `Before a phone trusts “${trust.name}”, check that it shows this SHA-256 fingerprint.`),
      h("code.fingerprint", trust.fingerprint),
    ]),
  ];
}

export const tabs = { account: ["Account", renderAccount] };
