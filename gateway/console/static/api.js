// The hub's HTTP API, and this browser's authentication state.

export const state = {};

async function postJson(path, values) {
  let response, body;
  try {
    const headers = { "Content-Type": "application/json" };
    response = await fetch(path, { method: "POST", headers, body: JSON.stringify(values) });
    body = await response.json();
  } catch {
    if (!response) throw new Error("The hub does not answer. Is it on?");
    throw new Error("The hub failed. Its log has the cause.");
  }
  if (body?.error?.code === "signed_out") dispatchEvent(new Event("authchange"));
  if (!response.ok) throw new Error(body.error.message);
  return body;
}

/** Calls an admin operation. */
export const callOperation = (name, values = {}) => postJson(`operations/${name}`, values);

/** Calls an authentication action. */
export const callAuth = (name, values = {}) =>
  postJson(`auth/${name}`, { browser: getBrowserName(), ...values });

export async function callAuthAndRender(name, values) {
  await callAuth(name, values);
  dispatchEvent(new Event("authchange"));
}

export const refreshState = async () => Object.assign(state, await callAuth("get_state"));

function getBrowserName() {
  const names = { iPhone: "iPhone", iPad: "iPad", Android: "Android", Macintosh: "Mac", Windows: "PC" };
  return Object.entries(names).find(([token]) => navigator.userAgent.includes(token))?.[1] ?? "computer";
}
