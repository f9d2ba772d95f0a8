// Which colour each cell has, which cells lie on top, and the marks that are drawn above them.

import { rgbOf } from "./dots.js";

export const FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif";
export const INK = "#1b2430", MISSING = "#b9bec6", UNSELECTED = "#e3e5e9", NEIGHBOR = "#0072b2", FAULT = "#b3261e";
export const FLAG_RADIUS = 7;
const FEW_CELLS = 400, FEW_SHARE = 0.03, PALE = 170; // a selection so small, or of colours so light, is outlined
const MOST_LABELS = 40, LABELS_IN_A_CROWD = 12;

const isPale = (hex) => rgbOf(hex).reduce((sum, value, channel) => sum + value * [0.3, 0.59, 0.11][channel], 0) > PALE;

// Returns each cell's place in a palette that ends in the two greys, and the cells to draw, the lowest first.
export function paint(coloring, values, isShown, selected) {
  const count = values.length, shades = coloring.colors.length, [low, high] = coloring.range ?? [];
  const color = new Uint16Array(count).fill(shades + 1), layers = Array.from({ length: shades + 1 }, () => []);
  const isSelected = new Uint8Array(count).fill(!selected), rest = [];
  for (const cell of selected ?? []) isSelected[cell] = 1;
  for (let turn = 0; turn < count; turn++) {
    const cell = (turn * 15485863) % count; // a large prime mixes the cells, so that no batch hides another
    const value = values[cell];
    if (!isShown[cell]) continue;
    if (!isSelected[cell]) rest.push(cell);
    else if (Number.isNaN(value)) {
      color[cell] = shades;
      layers[0].push(cell);
    } else if (coloring.categories) {
      color[cell] = value;
      layers[1 + coloring.heights[value]].push(cell);
    } else {
      const shade = Math.max(0, Math.min(shades - 1, Math.floor(shades * (value - low) / (high - low || 1))));
      color[cell] = shade;
      layers[1 + { high: shade, low: shades - 1 - shade, none: 0 }[coloring.on_top]].push(cell);
    }
  }
  const palette = [...coloring.colors, MISSING, UNSELECTED], pale = palette.map(isPale);
  const colored = [].concat(...layers);
  const isFew = Boolean(selected) && colored.length <= Math.min(count / 10, Math.max(FEW_CELLS, FEW_SHARE * count));
  const outlined = selected ? colored.filter((cell) => isFew || pale[color[cell]]) : [];
  return { isShown, color, palette, rest, colored, outlined, isFew };
}

function stroke(pen, color, width, trace) {
  pen.beginPath();
  trace();
  for (const [strokeStyle, lineWidth] of [["#fff", width + 1.5], [color, width]]) {
    Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
  }
}

export const drawRing = (pen, at, radius, color, width) =>
  stroke(pen, color, width, () => pen.arc(...at, radius, 0, 2 * Math.PI));

export const drawLine = (pen, points, color, width) =>
  stroke(pen, color, width, () => points.forEach((point) => pen.lineTo(...point)));

export function drawFlag(pen, [x, y]) {
  drawRing(pen, [x, y], FLAG_RADIUS - 0.5, FAULT, 1);
  Object.assign(pen, { fillStyle: FAULT }).fill();
  Object.assign(pen, { fillStyle: "#fff", font: `700 11px ${FONT}`, textAlign: "center", textBaseline: "middle" });
  pen.fillText("!", x, y + 0.5);
}

// A name that would cover another, or a flag, waits until the reader zooms in.
export function drawLabels(pen, side, labels, flags) {
  const size = side < 400 ? 10.5 : 11.5, taken = flags.map(([x, y]) => ({ x, y, half: FLAG_RADIUS }));
  Object.assign(pen, { font: `600 ${size}px ${FONT}`, textAlign: "center", textBaseline: "middle", lineJoin: "round" });
  Object.assign(pen, { strokeStyle: "#ffffffd9", lineWidth: 3, fillStyle: INK });
  const inView = labels.filter(({ at }) => at.every((pixel) => pixel > 0 && pixel < side));
  for (const { text, at, isRare } of inView.length > MOST_LABELS ? inView.slice(0, LABELS_IN_A_CROWD) : inView) {
    const half = Math.min(side / 2, pen.measureText(text).width / 2 + 2);
    const x = Math.max(half, Math.min(side - half, at[0]));
    const isFree = (y) =>
      y > 7 && y < side - 7 && !taken.some((box) => Math.abs(box.x - x) < box.half + half && Math.abs(box.y - y) < 13);
    const y = (isRare ? [-12, 12, -24, 24] : [0, -14, 14]).map((shift) => at[1] + shift).find(isFree);
    if (y === undefined) continue;
    taken.push({ x, y, half });
    pen.strokeText(text, x, y, side - 4);
    pen.fillText(text, x, y, side - 4);
  }
}
