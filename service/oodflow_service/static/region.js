// Drawing the region to look at, and areas to ignore, on one of the user's images.

import { withQuery } from "./address.js";
import { json } from "./api.js";
import { framed, over, rectangle } from "./charts.js";
import { button, byId, el, guarded, muted, show } from "./dom.js";

const FIELDS = ["x", "y", "width", "height"], LEAST_SIDE = 4, MOST_TRIES = 8, LONGEST_MASK = 4096;
/** Each area is { kind: "region" or "ignored", box }, in pixels of the upright image. */
let size = null, areas = [], shapes = null;

const clamp = (value, least, most) => Math.min(most, Math.max(least, Math.round(value) || 0));

function within([x, y, width, height]) {
  const [left, top] = [clamp(x, 0, size[0] - 1), clamp(y, 0, size[1] - 1)];
  return [left, top, clamp(width, 1, size[0] - left), clamp(height, 1, size[1] - top)];
}

const drawShapes = (more = []) => show(shapes, [...areas, ...more].map(({ kind, box }) => rectangle(box, kind)));

function drawAreas() {
  drawShapes();
  show(byId("areas"), areas.map((area, rank) =>
    el("fieldset", { class: "fields" },
      el("legend", {}, area.kind === "region" ? "Look only here" : "Ignore this"),
      FIELDS.map((field, axis) => el("label", {}, field,
        el("input", { type: "number", value: area.box[axis], "data-key": `${rank}-${field}`, onchange: ({ target }) => {
          area.box = within(area.box.with(axis, target.valueAsNumber));
          target.form.querySelectorAll("#areas fieldset")[rank].querySelectorAll("input").forEach((input, own) => (input.value = area.box[own]));
          drawShapes();
        } }))),
      button("Remove", () => {
        areas = areas.filter((each) => each !== area);
        drawAreas();
      }))));
}

function add(kind, box) {
  areas = [...areas.filter((each) => kind !== "region" || each.kind !== kind), { kind, box: within(box) }];
  drawAreas();
}

const chosenKind = () => document.querySelector("[name=area-kind]:checked").value;

function drawWith(frame) {
  const at = ({ clientX, clientY }) => {
    const { left, top, width, height } = frame.getBoundingClientRect();
    return [clamp(((clientX - left) * size[0]) / width, 0, size[0]), clamp(((clientY - top) * size[1]) / height, 0, size[1])];
  };
  frame.onpointerdown = (down) => {
    const [x, y] = at(down), to = (event) => {
      const [right, bottom] = at(event);
      return [Math.min(x, right), Math.min(y, bottom), Math.abs(right - x), Math.abs(bottom - y)];
    };
    frame.setPointerCapture(down.pointerId);
    frame.onpointermove = (event) => drawShapes([{ kind: chosenKind(), box: to(event) }]);
    frame.onpointerup = frame.onpointercancel = (event) => {
      frame.onpointermove = frame.onpointerup = frame.onpointercancel = null;
      event.type === "pointerup" && Math.min(...to(event).slice(2)) >= LEAST_SIDE ? add(chosenKind(), to(event)) : drawShapes();
    };
  };
}

/** On the first of these files that is a picture. The server turns it upright, as the fit will. */
export async function drawOn(files) {
  [size, areas] = [null, []];
  byId("region-tools").hidden = true;
  show(byId("areas"));
  show(byId("region-stage"), muted("Loading a picture…"));
  for (const { name, file } of files.filter(({ file }) => !file.name.startsWith(".")).slice(0, MOST_TRIES)) {
    const [look] = await json(withQuery("page/detectors/demo/look", { filename: name }), { method: "POST", body: file }).catch(() => []);
    if (!look?.picture) continue;
    [size, shapes] = [look.size, over(look.size)];
    const frame = framed(look.picture, size, name, shapes);
    drawWith(frame);
    byId("region-tools").hidden = false;
    return show(byId("region-stage"), frame);
  }
  show(byId("region-stage"), muted("Choose one of your pictures to draw on."));
}

export const region = () => areas.find(({ kind }) => kind === "region")?.box.join();

/** As the files of a form's field: none, or a picture that is black where areas are ignored. */
export async function mask() {
  const ignored = areas.filter(({ kind }) => kind === "ignored");
  if (!ignored.length) return [];
  const scale = Math.min(1, LONGEST_MASK / Math.max(...size)), [width, height] = size.map((side) => Math.round(side * scale));
  const canvas = el("canvas", { width, height }), pen = canvas.getContext("2d");
  pen.fillStyle = "white";
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = "black";
  for (const { box } of ignored) pen.fillRect(...box.map((value) => value * scale));
  return [{ name: "mask.png", file: await new Promise((resolve) => canvas.toBlob(resolve)) }];
}

byId("area-add").onclick = () => {
  add(chosenKind(), [size[0] / 4, size[1] / 4, size[0] / 2, size[1] / 2]);
  byId("areas").lastChild.querySelector("input").focus();
};
byId("region-file").onchange = guarded(({ target }) => drawOn([...target.files].map((file) => ({ name: file.name, file }))));
