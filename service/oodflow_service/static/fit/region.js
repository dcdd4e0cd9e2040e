// The editor in which a region and areas to ignore are drawn on one of the user's images.

import { withQuery } from "../address.js";
import { json } from "../api.js";
import { button, byId, el, guarded, muted, setText, show, svg } from "../dom.js";
import { isArchiveOrVideo } from "../drop.js";
import { framed, overlay, rectangle } from "../review/marks.js";
import { Drawing } from "./drawing.js";

const FIELDS = ["x", "y", "width", "height"];
const LEGENDS = { region: "Look only here", ignored: "Ignore this", mask: "The mask of the version in use" };
const LEAST_SIDE = 4;
const MOST_FILES_TRIED = 8;
/** The server's own tolerance. */
const SHAPE_TOLERANCE = 0.03;

let drawing = new Drawing();
/** Whether the user has changed the drawing. If so, no version's drawing replaces it. */
let edited = false;
/** The picture that is drawn on: { url, size, name }. */
let picture = null;
let latestLoad = null;
let shapes = null;

const chosenKind = () => document.querySelector("[name=area-kind]:checked").value;
const shapeOf = ([width, height]) => width / height;
const sameShape = (first, second) => Math.abs(shapeOf(first) / shapeOf(second) - 1) < SHAPE_TOLERANCE;

function shape({ kind, box, url }) {
  const [x, y, width, height] = drawing.inPixels(box);
  if (kind !== "mask") return rectangle([x, y, width, height], kind);
  return svg("image", { href: url, x, y, width, height, preserveAspectRatio: "none", class: "mask" });
}

function drawShapes(dragged) {
  show(shapes, drawing.areas.map(shape), dragged && rectangle(dragged, chosenKind()));
}

function numberFields(area, rank) {
  const inputs = FIELDS.map((field) => el("input", { type: "number", "data-key": `${rank} ${field}`, onchange: read }));

  function write() {
    for (const [axis, value] of drawing.inPixels(area.box).entries()) inputs[axis].value = value;
  }

  function read() {
    area.box = drawing.inShares(inputs.map((input) => input.valueAsNumber));
    edited = true;
    write();
    drawShapes();
  }

  write();
  return inputs.map((input, axis) => el("label", {}, FIELDS[axis], input));
}

function drawAreas() {
  const fieldset = (area, rank) => el("fieldset", { class: "fields" },
    el("legend", {}, LEGENDS[area.kind]),
    area.kind !== "mask" && numberFields(area, rank),
    button("Remove", () => edit(() => drawing.remove(area))));
  show(byId("areas"), drawing.areas.map(fieldset));
  if (shapes) drawShapes();
}

function edit(change) {
  change();
  edited = true;
  drawAreas();
}

function dragOn(frame) {
  function pixelAt({ clientX, clientY }) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    const shares = [(clientX - left) / width, (clientY - top) / height];
    return shares.map((share, axis) => Math.round(Math.min(1, Math.max(0, share)) * drawing.size[axis]));
  }

  frame.onpointerdown = (down) => {
    const [x, y] = pixelAt(down);

    function boxTo(event) {
      const [endX, endY] = pixelAt(event);
      return [Math.min(x, endX), Math.min(y, endY), Math.abs(endX - x), Math.abs(endY - y)];
    }

    function end(event) {
      Object.assign(frame, { onpointermove: null, onpointerup: null, onpointercancel: null });
      const box = boxTo(event);
      const counts = event.type === "pointerup" && Math.min(box[2], box[3]) >= LEAST_SIDE;
      if (counts) edit(() => drawing.add(chosenKind(), box));
      else drawShapes();
    }

    frame.setPointerCapture(down.pointerId);
    Object.assign(frame, { onpointermove: (event) => drawShapes(boxTo(event)), onpointerup: end, onpointercancel: end });
  };
}

/** Lays the drawing on the picture. The areas keep their shares of it. */
function draw() {
  const stretched = picture && drawing.areas.length && !sameShape(picture.size, drawing.size);
  const warning = stretched ? " It has another shape than the one that the areas were drawn on, so check them." : "";
  drawing.size = picture?.size ?? drawing.size;
  const caption = picture ? `${picture.name}, ${picture.size.join(" × ")} pixels.${warning}` : "";
  setText(byId("region-caption"), caption);
  byId("region-tools").hidden = !drawing.size;
  shapes = drawing.size && overlay(drawing.size);
  const frame = shapes && framed(picture?.url, drawing.size, "The picture to draw on", shapes);
  if (frame) dragOn(frame);
  show(byId("region-stage"), frame || muted("Choose one of your pictures to draw on."));
  drawAreas();
}

/** Draws on the first of these files that is a picture, if any is. The server turns it upright, as the fit will. */
async function loadPicture(files) {
  const thisLoad = Symbol("load");
  latestLoad = thisLoad;
  const candidates = files.filter((each) => !each.file.name.startsWith(".") && !isArchiveOrVideo(each));
  for (const { name, file } of candidates.slice(0, MOST_FILES_TRIED)) {
    const path = withQuery("page/detectors/demo/look", { filename: name });
    const [look] = await json(path, { method: "POST", body: file }).catch(() => []);
    if (thisLoad !== latestLoad) return true;
    if (!look?.picture) continue;
    picture = { url: look.picture, size: look.size, name };
    draw();
    return true;
  }
  return false;
}

export async function offerPictures(files) {
  if (!picture) await loadPicture(files);
}

export function forgetPicture() {
  picture = null;
  latestLoad = null;
  draw();
}

/** Starts from a version's region and mask, or from none, unless the user has drawn. Gives whether it did. */
export function startDrawingFrom(settings) {
  if (edited) return false;
  drawing = settings ? Drawing.of(settings) : new Drawing();
  if (drawing.areas.length) byId("region").open = true;
  draw();
  return true;
}

export function discardEdits() {
  edited = false;
}

export const maskFiles = () => drawing.maskFiles();

byId("area-add").onclick = () => {
  const [width, height] = drawing.size;
  edit(() => drawing.add(chosenKind(), [width / 4, height / 4, width / 2, height / 2]));
  byId("areas").lastChild.querySelector("input").focus();
};
byId("region-file").onchange = guarded(async ({ target }) => {
  const files = [...target.files].map((file) => ({ name: file.name, file }));
  target.value = "";
  if (files.length && !(await loadPicture(files))) throw new Error(`${files[0].name} is not one picture`);
});
draw();
