// One map: the cells in WebGL, and on a second canvas the names and marks above them.

import { cellsWhere } from "./cells.js";

export const FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif";
export const INK = "#1b2430", MISSING = "#b9bec6";
const UNSELECTED = "#e3e5e9", MOST_LABELS = 40, LABELS_IN_A_CROWD = 12, LONGEST_LABEL = 28;
const PANS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOMS = { "+": 1 / 1.5, "=": 1 / 1.5, "-": 1.5 };

export const shortened = (text) => text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text;
const median = (values) => Float64Array.from(values).sort()[values.length >> 1];

export class MapView {
  marks = {};

  // `on` is told of hover(cell), pick(cell), select(cells) and move(view).
  constructor(figure, map, renderer, on) {
    Object.assign(this, { figure, map, stage: figure.querySelector(".stage") });
    [this.canvas, this.overlay] = figure.querySelectorAll("canvas");
    this.plot = globalThis.reglScatterplot.create({
      renderer,
      canvas: this.canvas,
      syncEvents: true,
      backgroundColor: "#ffffff",
      lassoColor: INK,
      colorBy: "valueA",
      sizeBy: "valueB",
      opacity: 0.9,
      pointSizeMouseDetection: 8,
      pointSizeSelected: 1,
      actionKeyMap: { lasso: "shift" },
    });
    this.#listen(on);
  }

  #listen(on) {
    const { plot, stage } = this;
    let inLasso = false, hasLassoed = false;
    stage.addEventListener("pointerdown", () => hasLassoed = false);
    stage.addEventListener("pointerleave", () => on.hover());
    plot.subscribe("pointover", on.hover);
    plot.subscribe("pointout", () => on.hover());
    plot.subscribe("lassoStart", () => inLasso = true);
    plot.subscribe("lassoEnd", ({ coordinates }) => {
      [inLasso, hasLassoed] = [false, coordinates.length > 2];
      if (hasLassoed) on.select(plot.get("selectedPoints"));
      plot.deselect();
    });
    plot.subscribe("select", ({ points }) => {
      if (inLasso) return;
      if (!hasLassoed) on.pick(points[0]); // a lasso that ends where it began is also a click
      plot.deselect();
    });
    plot.subscribe("drawing", () => {
      this.drawMarks();
      if (this.#view() !== this.knownView) {
        this.knownView = this.#view();
        on.move(this);
      }
    });
    this.knownView = this.#view();
    for (const button of this.figure.querySelectorAll("[data-key]")) {
      button.addEventListener("click", () => this.#press(button.dataset.key, on));
    }
    stage.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.#press(event.key, on)) event.preventDefault();
    });
  }

  #press(key, on) {
    const [[x, y], reach] = this.camera;
    if (key in PANS) this.lookAt([x + PANS[key][0] * reach / 5, y + PANS[key][1] * reach / 5], reach);
    else if (key in ZOOMS) this.lookAt([x, y], reach * ZOOMS[key]);
    else if (key === "0") this.lookAt([0, 0], 1);
    else if (key === "Enter") on.pick(this.#nearest(x, y));
    else if (key === "s") on.select(this.#cellsInView());
    else return false;
    return true;
  }

  #cellsInView() {
    const [[x, y], reach] = this.camera, { map } = this, across = reach * this.canvas.width / this.canvas.height;
    return cellsWhere(map.x.length, (cell) => Math.abs(map.x[cell] - x) < across && Math.abs(map.y[cell] - y) < reach);
  }

  #nearest(x, y) {
    const away = (cell) => (this.map.x[cell] - x) ** 2 + (this.map.y[cell] - y) ** 2;
    return this.map.x.reduce((best, _, cell) => away(cell) < away(best) ? cell : best, 0);
  }

  // The middle of the view, and how far from it the top edge is.
  get camera() {
    const view = this.plot.get("cameraView");
    return [[-view[12] / view[0], -view[13] / view[5]], 1 / view[5]];
  }

  #view = () => this.camera.flat().join();

  lookAt([x, y], reach) {
    const zoom = 1 / reach;
    this.plot.set({ cameraView: [zoom, 0, 0, 0, 0, zoom, 0, 0, 0, 0, 1, 0, -x * zoom, -y * zoom, 0, 1] });
  }

  // Maps have their own coordinates. So as another zooms in, this one heads for the cells that the other shows.
  follow(other) {
    const [[x, y], reach] = other.camera, shown = [], stride = Math.ceil(this.map.x.length * reach ** 2 / 5000);
    for (let cell = 0; cell < this.map.x.length; cell += stride) {
      if (Math.abs(other.map.x[cell] - x) < reach && Math.abs(other.map.y[cell] - y) < reach) shown.push(cell);
    }
    if (reach < 1 && !shown.length) return;
    const middle = (map, axis) => median(shown.map((cell) => map[axis][cell]));
    const shift = (axis) => reach < 1 ? (1 - reach ** 2) * (middle(this.map, axis) - middle(other.map, axis)) : 0;
    this.lookAt([x + shift("x"), y + shift("y")], reach);
    this.knownView = this.#view();
  }

  async draw(colors, { color, order }, selected, nSelected) {
    const { plot, map: { x, y } } = this;
    const size = Math.max(1.4, Math.min(6, 0.65 * this.stage.clientHeight / Math.sqrt(x.length)));
    const few = Math.max(size, Math.min(6, 60 / Math.sqrt(nSelected || 1))); // a few selected cells must show
    plot.set({ pointColor: [...colors, MISSING, UNSELECTED], pointSize: [size, few] });
    const kinds = { zDataType: "categorical", wDataType: "categorical" };
    const spatialIndex = plot.get("isPointsDrawn") ? plot.get("spatialIndex") : undefined;
    const points = { x, y, z: color, w: selected ?? new Uint8Array(x.length) };
    plot.set({ pointOrder: order });
    await plot.draw(points, { ...kinds, spatialIndex });
  }

  pixel(x, y) {
    const [middle, reach] = this.camera, { clientWidth: width, clientHeight: height } = this.stage;
    return [width / 2 + (x - middle[0]) / reach * height / 2, height / 2 - (y - middle[1]) / reach * height / 2];
  }

  pixelOf(cell) {
    return this.pixel(this.map.x[cell], this.map.y[cell]);
  }

  drawMarks() {
    const { labels = [], neighbors = [], path = [], picked, hovered } = this.marks, pen = this.overlay.getContext("2d");
    Object.assign(this.overlay, { width: this.canvas.width, height: this.canvas.height });
    pen.scale(globalThis.devicePixelRatio, globalThis.devicePixelRatio);
    const stroke = (color, width, trace) => {
      pen.beginPath();
      trace();
      for (const [strokeStyle, lineWidth] of [["#fff", width + 1.5], [color, width]]) {
        Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
      }
    };
    const ring = (cell, radius, color, width) =>
      stroke(color, width, () => pen.arc(...this.pixelOf(cell), radius, 0, 2 * Math.PI));
    this.#drawLabels(pen, labels);
    stroke(INK, 2, () => path.forEach(([x, y]) => pen.lineTo(...this.pixel(x, y))));
    const spokes = neighbors.flatMap((cell) => [picked, cell]);
    stroke("#0072b2", 0.9, () => spokes.forEach((cell) => pen.lineTo(...this.pixelOf(cell))));
    for (const cell of neighbors) ring(cell, 4, "#0072b2", 1.5);
    if (picked !== undefined) ring(picked, 7, INK, 2.5);
    if (hovered !== undefined) ring(hovered, 6, INK, 1.5);
  }

  // A name that would cover another waits until the reader zooms in.
  #drawLabels(pen, labels) {
    Object.assign(pen, { font: `600 11.5px ${FONT}`, textAlign: "center", textBaseline: "middle", lineJoin: "round" });
    Object.assign(pen, { strokeStyle: "#ffffffd9", lineWidth: 3, fillStyle: INK });
    const taken = [], { clientWidth: width, clientHeight: height } = this.stage;
    const inView = labels.filter(({ at }) =>
      this.pixel(...at).every((pixel, axis) => pixel > 0 && pixel < [width, height][axis])
    );
    for (const { text, at, isRare } of inView.length > MOST_LABELS ? inView.slice(0, LABELS_IN_A_CROWD) : inView) {
      const [across, down] = this.pixel(...at), half = pen.measureText(shortened(text)).width / 2 + 2;
      const x = Math.max(half, Math.min(width - half, across));
      const isFree = (y) =>
        y > 7 && !taken.some((box) => Math.abs(box.x - x) < box.half + half && Math.abs(box.y - y) < 13);
      const y = (isRare ? [down - 12, down + 12] : [down]).find(isFree);
      if (y === undefined) continue;
      taken.push({ x, y, half });
      pen.strokeText(shortened(text), x, y);
      pen.fillText(shortened(text), x, y);
    }
  }
}
