// The files that a reader saves: a selection's names, and a map as a picture with its key.

import { drawFlag, drawRing, FONT, INK, MISSING, NEIGHBOR, UNSELECTED } from "./looks.js";
import { element } from "./panels.js";

const SIDE = 600, RATIO = 4; // 2,400 pixels, with text as large against the map as on a screen
const MOST_PIXELS = 16e6; // of a canvas on iOS
const TOP = 36, LINE = 17, GAP = 14, RAMP_LINES = 8;

function download(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// A spreadsheet would run "=…", and turn "007" or "1-2" into a number or a date. An apostrophe keeps them text.
export function saveNames(heading, names) {
  const changes = /^\s|^[=+\-@'＝＋－＠]|^(?!(0|[1-9]\d{0,10})$)[\d.(][\d\s.,:/eE%()+-]*$/;
  const quoted = (name) => `"${changes.test(name) ? "'" : ""}${name.replaceAll('"', '""')}"`;
  download(new Blob([`\ufeff${[heading, ...names].map(quoted).join("\r\n")}\r\n`], { type: "text/csv" }), "cells.csv");
}

// A line for everything that the view shows, with a function that draws its sign.
function keyOf(view, coloring) {
  const { color } = view.painted, { flags, picked } = view.marks, shades = coloring.colors.length;
  const inView = new Set(view.cellsInView().map((cell) => color[cell]));
  const box = (fillStyle) => (pen, [x, y]) => Object.assign(pen, { fillStyle }).fillRect(x - 6, y - 6, 12, 12);
  const ramp = (pen, [x, y]) =>
    coloring.colors.toReversed().forEach((fillStyle, shade) => {
      const height = (RAMP_LINES * LINE - 5) / shades;
      Object.assign(pen, { fillStyle }).fillRect(x - 6, y - 6 + shade * height, 12, height + 0.5);
    });
  const lines = coloring.categories
    ? coloring.categories.map((text, code) => inView.has(code) && [text, box(coloring.colors[code])])
    : [[coloring.ends[1], ramp], ...Array(RAMP_LINES - 2).fill([""]), [coloring.ends[0]]];
  return [
    [coloring.name],
    ...lines,
    inView.has(shades) && ["no value", box(MISSING)],
    inView.has(shades + 1) && ["not selected", box(UNSELECTED)],
    flags.length && ["false island or bridge", drawFlag],
    picked !== undefined && ["the picked cell", (pen, at) => drawRing(pen, at, 5, INK, 2.5)],
    picked !== undefined && ["its nearest in the data", (pen, at) => drawRing(pen, at, 4, NEIGHBOR, 1.5)],
  ].filter(Boolean);
}

export function saveImage(view, coloring) {
  const image = element("canvas", {}), pen = image.getContext("2d"), key = keyOf(view, coloring), columns = [];
  const perColumn = Math.max(Math.floor((SIDE + TOP - GAP) / LINE), Math.ceil(Math.sqrt(8 * key.length)));
  let width = SIDE + GAP;
  pen.font = `600 12px ${FONT}`;
  while (key.length) {
    columns.push({ left: width, lines: key.splice(0, perColumn) });
    width += 18 + GAP + Math.max(...columns.at(-1).lines.map(([text]) => pen.measureText(text).width));
  }
  // The map grows with a long key, so that it keeps its pixels where the picture has to be made coarser.
  const side = Math.max(SIDE, columns[0].lines.length * LINE + GAP - TOP), height = side + TOP;
  width += side - SIDE;
  const ratio = Math.max(2000 / side, Math.min(RATIO, Math.sqrt(MOST_PIXELS / width / height)));
  Object.assign(image, { width: width * ratio, height: height * ratio });
  Object.assign(pen, { fillStyle: "#fff" }).fillRect(0, 0, image.width, image.height);
  const layer = element("canvas", {});
  view.drawCells(layer, side, ratio);
  pen.drawImage(layer, 0, Math.round(TOP * ratio));
  view.drawMarks(layer, side, ratio, (text) => text);
  pen.drawImage(layer, 0, Math.round(TOP * ratio));

  pen.scale(ratio, ratio);
  const write = (text, x, y, font) =>
    Object.assign(pen, { fillStyle: INK, font: `${font} ${FONT}`, textAlign: "left", textBaseline: "middle" })
      .fillText(text, x, y);
  write(view.map.name, GAP, 20, "600 15px");
  for (const { left, lines } of columns) {
    lines.forEach(([text, sign], line) => {
      const [x, y] = [left + side - SIDE, 20 + line * LINE], isHeading = left === columns[0].left && line === 0;
      sign?.(pen, [x + 6, y]);
      write(text, isHeading ? x : x + 18, y, isHeading ? "600 12px" : "12px");
    });
  }
  image.toBlob((blob) => download(blob, `${view.map.name.replace(/[^\w-]+/g, "_")}.png`));
}
