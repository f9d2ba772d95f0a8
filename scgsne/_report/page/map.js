// One map in its square: where it looks, what lies where, and its two canvases, for the cells and for the marks.

import { cellsWhere } from "./cells.js";
import { drawDots, gathered } from "./dots.js";
import { drawFlag, drawLabels, drawLine, drawRing, FAULT, FLAG_RADIUS, INK, NEIGHBOR } from "./looks.js";

const WHOLE = { x: 0, y: 0, reach: 1 }; // the middle of the view, and how far from it the edges are
const FLAG_OFFSET = 13, LONGEST_LABEL = 28, STRAY_SHARE = 0.02, FOLLOWED_CELLS = 4000;
const MANY_CELLS = 40_000, AT_REST = 150; // so many are drawn coarsely until the map has been still for so many ms

const clamped = (value, low, high) => Math.max(low, Math.min(high, value));
const shortened = (text) => text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text;

export class MapView {
  camera = WHOLE;
  marks = { labels: [], flags: [], neighbors: [], path: [], lasso: [] };
  #isStale = true;
  #frame;
  #moving;

  // `onMove` is told when the reader moves this map.
  constructor(figure, map, onMove) {
    Object.assign(this, { figure, map, onMove, stage: figure.querySelector(".stage") });
    [this.canvas, this.overlay] = figure.querySelectorAll("canvas");
    for (const canvas of [this.canvas, this.overlay]) canvas.addEventListener("contextrestored", () => this.redraw());
    new globalThis.ResizeObserver(() => this.redraw()).observe(this.stage);
  }

  get side() {
    return this.stage.clientWidth;
  }

  lookAt({ x, y, reach }) {
    this.camera = { x: clamped(x, -1, 1), y: clamped(y, -1, 1), reach };
    if (this.map.x.length > MANY_CELLS) {
      clearTimeout(this.#moving);
      this.#moving = setTimeout(() => {
        this.#moving = undefined;
        this.redraw();
      }, AT_REST);
    }
    this.redraw();
  }

  reset() {
    this.lookAt(WHOLE);
    this.onMove();
  }

  // Takes what lies at one pixel to another, and magnifies it.
  move(from, to, factor = 1) {
    const reach = clamped(this.camera.reach / (factor || 1), this.map.closest, 1), [x, y] = this.#placeOf(from);
    if (factor < 1 && reach === 1) return this.reset();
    this.lookAt({ x: x - (2 * to[0] / this.side - 1) * reach, y: y + (2 * to[1] / this.side - 1) * reach, reach });
    this.onMove();
  }

  // Maps have their own coordinates, so this one frames the cells that the other shows.
  follow(other) {
    const cells = other.cellsInView();
    if (other.camera.reach >= 1) this.lookAt(WHOLE);
    else if (cells.length) this.lookAt(this.#framing(cells, other.camera.reach));
  }

  // Moves only if some of the cells are out of sight, and never closer.
  reveal(cells) {
    if (!cells.every((cell) => this.#sees(cell))) this.lookAt(this.#framing(cells, this.camera.reach, 0));
  }

  #framing(cells, leastReach, strayShare = STRAY_SHARE) {
    const stride = strayShare ? Math.ceil(cells.length / FOLLOWED_CELLS) : 1;
    const some = cells.filter((_, turn) => turn % stride === 0), strays = Math.floor(strayShare * some.length);
    const [across, up] = [this.map.x, this.map.y].map((axis) => {
      const sorted = Float64Array.from(some, (cell) => axis[cell]).sort();
      return [sorted[strays], sorted.at(-1 - strays)];
    });
    const reach = clamped(0.56 * Math.max(across[1] - across[0], up[1] - up[0]), leastReach, 1);
    const [x, y] = [across, up].map(([low, high]) => clamped((low + high) / 2, reach - 1, 1 - reach));
    return { x, y, reach };
  }

  #placeOf([across, down]) {
    const { camera: { x, y, reach }, side } = this;
    return [x + (2 * across / side - 1) * reach, y - (2 * down / side - 1) * reach];
  }

  #pixel([across, up], side = this.side) {
    const { x, y, reach } = this.camera;
    return [side / 2 * (1 + (across - x) / reach), side / 2 * (1 - (up - y) / reach)];
  }

  pixelOf(cell, side = this.side) {
    return this.#pixel([this.map.x[cell], this.map.y[cell]], side);
  }

  #sees(cell) {
    const { x, y, reach } = this.camera;
    return Math.abs(this.map.x[cell] - x) <= reach && Math.abs(this.map.y[cell] - y) <= reach;
  }

  #cellsWhere(test) {
    const { isShown } = this.painted;
    return cellsWhere(isShown.length, (cell) => isShown[cell] && test(cell));
  }

  cellsInView() {
    return this.#cellsWhere((cell) => this.#sees(cell));
  }

  // A cell is inside if a line from it to the right crosses the outline an odd number of times.
  cellsInside(outline) {
    const corners = outline.map((pixel) => this.#placeOf(pixel)), { x, y } = this.map;
    const [xs, ys] = [0, 1].map((axis) => Float64Array.from(corners, (corner) => corner[axis]));
    return this.#cellsWhere((cell) => {
      let isInside = false;
      for (let a = 0, b = xs.length - 1; a < xs.length; b = a++) {
        if (ys[a] > y[cell] === ys[b] > y[cell]) continue;
        if (x[cell] < xs[a] + (y[cell] - ys[a]) / (ys[b] - ys[a]) * (xs[b] - xs[a])) isInside = !isInside;
      }
      return isInside;
    });
  }

  cellAt(pixel, within) {
    const [x, y] = this.#placeOf(pixel);
    let nearest, least = (2 * within * this.camera.reach / this.side) ** 2;
    this.#cellsWhere((cell) => {
      const away = (this.map.x[cell] - x) ** 2 + (this.map.y[cell] - y) ** 2;
      if (away <= least) [nearest, least] = [cell, away];
    });
    return nearest;
  }

  // A flag stands beside its cells, so as not to hide them.
  #flagPixel({ at }, side) {
    const [x, y] = this.#pixel(at, side);
    return [x + FLAG_OFFSET, y + FLAG_OFFSET];
  }

  flagAt([x, y]) {
    const isHit = ([across, down]) => Math.hypot(across - x, down - y) < FLAG_RADIUS + 3;
    return this.marks.flags.findLast((flag) => isHit(this.#flagPixel(flag, this.side)));
  }

  show(painted, marks) {
    const layers = [painted.rest, painted.outlined, painted.colored].map((cells) =>
      gathered(cells, this.map, painted.color)
    );
    Object.assign(this, { painted, layers }).mark(marks);
    this.redraw();
  }

  redraw() {
    this.#isStale = true;
    this.mark({});
  }

  // Changes wait for the next frame, so that only the last is drawn.
  mark(changes) {
    Object.assign(this.marks, changes);
    this.#frame ??= globalThis.requestAnimationFrame(() => {
      this.#frame = undefined;
      if (!this.side) return;
      if (this.#isStale) this.drawCells(this.canvas, this.side, this.#moving ? 1 : globalThis.devicePixelRatio);
      this.#isStale = false;
      this.drawMarks(this.overlay, this.side, globalThis.devicePixelRatio);
    });
  }

  drawCells(canvas, side, ratio) {
    const { color, palette, isFew } = this.painted, [rest, outlined, colored] = this.layers;
    const usual = clamped(0.34 * side / Math.sqrt(color.length), 0.6, 3) / Math.sqrt(this.camera.reach);
    const radius = ratio * Math.min(usual, 4);
    const chosen = isFew ? Math.max(radius, ratio * Math.min(3, 30 / Math.sqrt(colored.x.length))) : radius;
    canvas.width = canvas.height = Math.round(side * ratio);
    drawDots(canvas, this.camera, [
      { ...rest, palette, radius },
      { ...outlined, palette: palette.map(() => INK), radius: chosen + ratio },
      { ...colored, palette, radius: chosen, ...(outlined.x.length && { opacity: 1 }) },
    ]);
  }

  drawMarks(canvas, side, ratio, named = shortened) {
    const { labels, flags, neighbors, path, lasso, picked, hovered } = this.marks, pen = canvas.getContext("2d");
    const at = (cell) => this.pixelOf(cell, side), flagged = flags.map((flag) => this.#flagPixel(flag, side));
    canvas.width = canvas.height = Math.round(side * ratio);
    pen.scale(ratio, ratio);
    const placed = labels.map((label) => ({ ...label, text: named(label.text), at: this.#pixel(label.at, side) }));
    pen.globalAlpha = this.painted.rest.length ? 0.65 : 1; // names step back from a selection
    drawLabels(pen, side, placed, flagged);
    pen.globalAlpha = 1;
    drawLine(pen, path.map((place) => this.#pixel(place, side)), INK, 2);
    drawLine(pen, neighbors.flatMap((cell) => [at(picked), at(cell)]), NEIGHBOR, 0.9);
    for (const cell of neighbors) drawRing(pen, at(cell), 4, NEIGHBOR, 1.5);
    if (picked !== undefined) drawRing(pen, at(picked), 7, INK, 2.5);
    for (const [x, y] of flagged) drawLine(pen, [[x - FLAG_OFFSET, y - FLAG_OFFSET], [x, y]], FAULT, 1.5);
    for (const pixel of flagged) drawFlag(pen, pixel);
    if (hovered !== undefined) drawRing(pen, at(hovered), 6, INK, 1.5);
    drawLine(pen, [...lasso, ...lasso.slice(0, 1)], INK, 1.5);
  }
}
