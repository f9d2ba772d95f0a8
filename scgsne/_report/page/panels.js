// The legend, the tables beside the maps, and saved files. Users' text only ever goes in as text.

import { tally, valuesOn } from "./cells.js";
import { FONT, INK, MISSING, shortened } from "./map.js";

export const { document } = globalThis; // the linter knows no browser
const MOST_ROWS = 6;

export const byId = (id) => document.getElementById(id);
export const counted = (number) => number.toLocaleString("en");
const rounded = (value) =>
  Number.isInteger(value) ? counted(value) : value.toLocaleString("en", { maximumSignificantDigits: 3 });

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const swatch = (color) => element("i", { className: "swatch", style: `background:${color}` });
const nameOf = (coloring, code) => coloring.categories[code] ?? "no value";

export function legend(coloring, onChoose) {
  const [values] = coloring.values;
  if (!coloring.categories) {
    const bar = element("div", { className: "ramp", style: `background:linear-gradient(90deg,${coloring.colors})` });
    const ends = coloring.range.map((end, side) => element("span", {}, coloring.ends?.[side] ?? rounded(end)));
    const missing = values.some(Number.isNaN) ? [element("p", {}, swatch(MISSING), "no value")] : [];
    return [bar, element("div", { className: "ends" }, ...ends), ...missing, element("p", {}, coloring.note ?? "")];
  }
  const counts = new Map(tally(values.keys(), values));
  return [...coloring.categories.keys(), NaN].filter((code) => counts.has(code)).map((code) =>
    element(
      "button",
      { value: code, title: nameOf(coloring, code), onclick: (event) => onChoose(code, event.shiftKey) },
      swatch(coloring.colors[code] ?? MISSING),
      element("bdi", {}, nameOf(coloring, code)),
      element("small", {}, counted(counts.get(code))),
    )
  );
}

export function makeUp(cells, coloring) {
  const counts = tally(cells, coloring.values[0]), rest = counts.slice(MOST_ROWS);
  const row = (name, count, color) =>
    element(
      "li",
      { style: `--share:${100 * count / cells.length}%;--color:${color}` },
      element("bdi", {}, name),
      element("small", {}, `${counted(count)} · ${rounded(+(100 * count / cells.length).toFixed(1))}%`),
    );
  const rows = counts.slice(0, MOST_ROWS).map(([code, count]) =>
    row(nameOf(coloring, code), count, coloring.colors[code] ?? MISSING)
  );
  if (rest.length) rows.push(row(`${rest.length} more`, rest.reduce((sum, [, count]) => sum + count, 0), MISSING));
  return element("div", {}, element("h4", {}, coloring.name), element("ul", { className: "make-up" }, ...rows));
}

export function annotations(name, cell, colorings, map) {
  const rows = colorings.flatMap((coloring) => {
    const value = valuesOn(coloring, map)[cell];
    const text = coloring.categories ? nameOf(coloring, value) : Number.isNaN(value) ? "no value" : rounded(value);
    return [element("dt", {}, coloring.name), element("dd", {}, text)];
  });
  return [element("strong", {}, name), element("dl", {}, ...rows)];
}

export function download(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// The view as it is on the screen, under its name and beside its legend.
export function saveImage(view, coloring) {
  const { clientWidth: width, clientHeight: height } = view.stage, ratio = globalThis.devicePixelRatio;
  const [top, line, column] = [32, 16, 200], rows = Math.floor(height / line);
  const columns = Math.ceil((coloring.categories?.length || 1) / rows);
  const size = { width: (width + 12 + column * columns) * ratio, height: (height + top) * ratio };
  const image = element("canvas", size), pen = image.getContext("2d");
  const box = (color, ...place) => Object.assign(pen, { fillStyle: color }).fillRect(...place);
  const write = (text, x, y, font = "12px") =>
    Object.assign(pen, { fillStyle: INK, font: `${font} ${FONT}`, textBaseline: "top" }).fillText(text, x, y);
  box("#fff", 0, 0, image.width, image.height);
  pen.scale(ratio, ratio);
  for (const canvas of [view.canvas, view.overlay]) pen.drawImage(canvas, 0, top, width, height);
  write(view.map.name, 10, 10, "600 15px");
  write(shortened(coloring.name), width + 12, 12, "600 12px");
  coloring.colors.forEach((color, code) => {
    const [x, y] = [width + 12 + column * Math.floor(code / rows), top + line * (code % rows)];
    if (coloring.categories) {
      box(color, x, y, 11, 11);
      write(shortened(coloring.categories[code]), x + 16, y);
    } else box(color, width + 12, top + 128 * (1 - (code + 1) / coloring.colors.length), 14, 3);
  });
  coloring.range?.forEach((end, side) =>
    write(coloring.ends?.[side] ?? rounded(end), width + 32, top + (side ? 0 : 118))
  );
  image.toBlob((blob) => download(blob, `${view.map.name.replace(/[^\w-]+/g, "_")}.png`));
}
