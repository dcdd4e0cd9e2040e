// What has been drawn: a region to look at, areas to ignore, and the mask of an earlier version.
//
// Boxes are [x, y, width, height] in shares of the picture, so they hold on a copy of any size. The drawing is sent as
// a mask for the same reason: the server scales a mask to the images, and refuses one of another shape.

import { el } from "../dom.js";

/** The largest canvas that every browser makes. */
const MOST_MASK_PIXELS = 4096 * 4096;

export class Drawing {
  /** The width and height of the picture, in whose pixels boxes are shown and typed. */
  size = null;
  /** Each is { kind, box }. The kind is "region", "ignored", or "mask", which also has the `url` of a picture. */
  areas = [];

  /** The region and mask of a version's settings. */
  static of({ size, roi, mask }) {
    const drawing = new Drawing();
    drawing.size = size;
    if (roi) drawing.add("region", roi);
    if (mask) drawing.areas.push({ kind: "mask", box: drawing.inShares(roi), url: `data:image/png;base64,${mask}` });
    return drawing;
  }

  /** By its edges, so that boxes that touch still do after rounding. */
  inPixels([x, y, width, height], size = this.size) {
    const left = Math.round(x * size[0]);
    const top = Math.round(y * size[1]);
    return [left, top, Math.round((x + width) * size[0]) - left, Math.round((y + height) * size[1]) - top];
  }

  /** A box in pixels, cut to the picture. */
  inShares([x, y, width, height]) {
    const clamp = (value, least, most) => Math.min(most, Math.max(least, Math.round(value) || 0));
    const left = clamp(x, 0, this.size[0] - 1);
    const top = clamp(y, 0, this.size[1] - 1);
    const box = [left, top, clamp(width, 1, this.size[0] - left), clamp(height, 1, this.size[1] - top)];
    return box.map((value, axis) => value / this.size[axis % 2]);
  }

  /** A new region takes the place of the last. */
  add(kind, pixelBox) {
    if (kind === "region") this.areas = this.areas.filter((area) => area.kind !== "region");
    this.areas.push({ kind, box: this.inShares(pixelBox) });
  }

  remove(area) {
    this.areas = this.areas.filter((each) => each !== area);
  }

  /** The files of the form's `mask` field: none, or one picture that is white where the detector is to look. */
  async maskFiles() {
    if (!this.areas.length) return [];
    const scale = Math.min(1, Math.sqrt(MOST_MASK_PIXELS / (this.size[0] * this.size[1])));
    const size = this.size.map((side) => Math.floor(side * scale));
    const canvas = el("canvas", { width: size[0], height: size[1] });
    const pen = canvas.getContext("2d");
    const paint = (colour, box) => {
      pen.fillStyle = colour;
      pen.fillRect(...this.inPixels(box, size));
    };
    const ofKind = (kind) => this.areas.filter((area) => area.kind === kind);
    const whole = [0, 0, 1, 1];
    paint("black", whole);
    paint("white", ofKind("region")[0]?.box ?? whole);
    pen.globalCompositeOperation = "multiply";
    pen.imageSmoothingEnabled = false;
    for (const { box, url } of ofKind("mask")) {
      const picture = el("img", { src: url });
      await picture.decode();
      pen.drawImage(picture, ...this.inPixels(box, size));
    }
    for (const { box } of ofKind("ignored")) paint("black", box);
    return [{ name: "mask.png", file: await new Promise((resolve) => canvas.toBlob(resolve)) }];
  }
}
