// A zone that takes dropped or chosen files and folders, as { name, file } pairs in natural order.

import { guarded } from "./dom.js";

const ARCHIVE_OR_VIDEO =
  /\.(zip|tar|tgz|tbz2?|txz|gz|bz2|xz|npz|mp4|m4v|mov|mkv|webm|avi|m?ts|m2ts|mpe?g|mjpe?g|wmv|flv|h26[45])$/i;
/** Formats that hold one picture, and that every browser can show. */
const PLAIN_PICTURE = /\.(jpe?g|png|webp|bmp)$/i;
const naturalOrder = new Intl.Collator("en", { numeric: true });

export const isArchiveOrVideo = ({ name, file }) => ARCHIVE_OR_VIDEO.test(name) || file.type.startsWith("video/");
export const isPlainPicture = ({ name }) => PLAIN_PICTURE.test(name);

async function filesUnder(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ name: entry.fullPath.slice(1), file }];
  }
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    // A browser gives a folder's entries a hundred at a time.
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found.flat(2);
    found.push(await Promise.all(entries.map(filesUnder)));
  }
}

const named = (files) => [...files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));

async function droppedFiles({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.length) return named(files);
  const found = await Promise.all(entries.map(filesUnder));
  return found.flat();
}

export function dropZone(zone, onFiles) {
  async function deliver(files) {
    if (files.length) await onFiles(files.toSorted((first, second) => naturalOrder.compare(first.name, second.name)));
  }

  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = guarded(async (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    await deliver(await droppedFiles(event.dataTransfer));
  });
  for (const input of zone.querySelectorAll("input[type=file]")) {
    input.onchange = guarded(async () => {
      const files = named(input.files);
      input.value = "";
      await deliver(files);
    });
  }
}
