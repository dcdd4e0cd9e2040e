// A zone that takes dropped or chosen files and folders.

import { guarded } from "./dom.js";

async function filesUnder(entry) {
  if (entry.isFile) return [{ name: entry.fullPath.slice(1), file: await new Promise((ok, no) => entry.file(ok, no)) }];
  const reader = entry.createReader(), found = [];
  for (let batch; (batch = await new Promise((ok, no) => reader.readEntries(ok, no))).length; ) {
    found.push(await Promise.all(batch.map(filesUnder)));
  }
  return found.flat(2);
}

const named = (files) => [...files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));

export function dropZone(zone, onFiles) {
  const deliver = (files) => files.length && onFiles(files.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true })));
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = guarded(async (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    const { items, files } = event.dataTransfer;
    const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    await deliver(entries.length ? (await Promise.all(entries.map(filesUnder))).flat() : named(files));
  });
  for (const input of zone.querySelectorAll("input")) {
    input.onchange = guarded(async () => {
      const files = named(input.files);
      input.value = "";
      await deliver(files);
    });
  }
}
