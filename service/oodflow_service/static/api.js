// Calls to the service, asking for a key when it wants one.

import { byId } from "./dom.js";

let asking = null;

function askForKey(title) {
  const dialog = byId("key-dialog");
  asking ??= new Promise((resolve) => {
    byId("key-title").textContent = title;
    byId("key").value = dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem("key", byId("key").value.trim());
      asking = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return asking;
}

export async function call(path, options = {}) {
  for (let refused = false; ; refused = true) {
    const key = sessionStorage.getItem("key");
    const response = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} })
      .catch(() => Promise.reject(new Error("The server cannot be reached.")));
    if (response.ok) return response;
    const { detail } = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
    const wanted = response.status === 401 ? "API key" : response.status === 403 && detail.includes("Bearer") && "admin key";
    if (!wanted || !(await askForKey(refused ? `That is not the ${wanted}` : `Enter the ${wanted}`))) throw new Error(detail);
  }
}

export const get = async (path) => (await call(path)).json();

/** `files` are { name, file } pairs. A name with a folder in it lets the server skip clutter. */
export async function upload(path, files) {
  const body = new FormData();
  for (const { name, file } of files) body.append("files", file, name);
  return (await call(path, { method: "POST", body })).json();
}
