// The room in which the viewer shows a picture. It zooms by wheel, double click or call, and pans by dragging.

import { el, show } from "../dom.js";

const MOST_ZOOM = 16;
const DOUBLE_CLICK_ZOOM = 3;
const WHEEL_PIXELS_A_DOUBLING = 300;

export class Stage {
  element = el("div", { class: "stage", tabindex: 0, role: "group", "aria-label": "The image" });
  #zoom = 1;
  #imageKey = null;

  constructor() {
    this.element.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    this.element.ondblclick = (event) => this.zoomTo(this.#zoom > 1 ? 1 : DOUBLE_CLICK_ZOOM, event);
    this.element.onpointermove = (event) => {
      // A finger scrolls by itself.
      if (event.pointerType === "mouse" && event.buttons) this.element.scrollBy(-event.movementX, -event.movementY);
    };
  }

  /** The zoom belongs to one image: it stays while that is drawn again, and ends with the next. */
  show(imageKey, content) {
    const { scrollLeft, scrollTop } = this.element;
    show(this.element, content);
    this.element.scrollTo(scrollLeft, scrollTop);
    if (imageKey !== this.#imageKey) this.zoomTo(1);
    this.#imageKey = imageKey;
  }

  zoomBy(factor, pointer) {
    this.zoomTo(this.#zoom * factor, pointer);
  }

  /** The point under the pointer stays where it is. Without a pointer, the middle does. */
  zoomTo(zoom, pointer) {
    const room = this.element.getBoundingClientRect();
    const x = pointer?.clientX ?? room.x + room.width / 2;
    const y = pointer?.clientY ?? room.y + room.height / 2;
    const picture = this.element.querySelector(".frame");
    const before = picture?.getBoundingClientRect();
    this.#zoom = picture ? Math.min(MOST_ZOOM, Math.max(1, zoom)) : 1;
    this.element.style.setProperty("--zoom", this.#zoom);
    this.element.classList.toggle("zoomed", this.#zoom > 1);
    if (!before?.width) return;
    const after = picture.getBoundingClientRect();
    const growth = after.width / before.width;
    this.element.scrollBy(after.x + (x - before.x) * growth - x, after.y + (y - before.y) * growth - y);
  }

  #turnWheel(event) {
    // Where there is nothing to zoom out of, the page scrolls as usual.
    if (this.#zoom === 1 && event.deltaY >= 0) return;
    event.preventDefault();
    this.zoomBy(2 ** (-event.deltaY / WHEEL_PIXELS_A_DOUBLING), event);
  }
}
