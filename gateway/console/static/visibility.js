// Controls for temporarily revealing other adults' content. The hub enforces the visibility.

import { callAuthAndRender, callOperation, state } from "./api.js";
import { renderButton, renderNotice } from "./components.js";
import { h, renderIcon } from "./dom.js";
import { buildPasswordField, createFormDialog } from "./forms.js";

export const promptReveal = createFormDialog("Show everyone’s words?", "Show", {
  text: "For 15 minutes, in this browser. The others trust you with this.",
  fields: [buildPasswordField("password", "Your password")],
  onSubmit: (values) => callAuthAndRender("reveal_content", values),
});

const isHidden = (person) => !state.revealed && person.role !== "child" && person.name !== state.owner;

export const listVisiblePeople = async () =>
  (await callOperation("list_people")).filter((person) => !isHidden(person));

export async function renderVisibilityNotice() {
  if (state.revealed) {
    const hideButton = renderButton("Hide", () => callAuthAndRender("hide_content"));
    return renderNotice("warn", h("p", "Everyone’s words are showing."), hideButton);
  }
  if (!(await callOperation("list_people")).some(isHidden)) return null;
  const showButton = renderButton("Show", promptReveal, "plain");
  return renderNotice("info", renderIcon("lock"), h("p", "Other adults’ words are hidden."), showButton);
}
