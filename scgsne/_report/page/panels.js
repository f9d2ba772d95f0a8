// The card under the maps, and the tip at the pointer. Users' text only ever goes in as text.

import { tally, valuesOn } from "./cells.js";
import { MISSING } from "./looks.js";

export const { document } = globalThis; // the linter knows no browser
const MOST_ROWS = 4;

export const byId = (id) => document.getElementById(id);
export const counted = (number) => `${number.toLocaleString("en")} ${number === 1 ? "cell" : "cells"}`;
export const nameOf = (coloring, code) => coloring.categories[code] ?? "no value";
const rounded = (value) => value.toLocaleString("en", Number.isInteger(value) ? {} : { maximumSignificantDigits: 3 });

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const part = (heading, ...children) => element("div", {}, element("h4", {}, heading), ...children);

function makeUp(heading, cells, coloring) {
  const counts = tally(cells, coloring.values[0]), rest = counts.splice(MOST_ROWS + (counts.length === MOST_ROWS + 1));
  const row = (name, count, color) =>
    element(
      "li",
      { style: `--share:${100 * count / cells.length}%;--color:${color}` },
      element("bdi", {}, name),
      element("small", {}, `${rounded(count)} · ${rounded(+(100 * count / cells.length).toFixed(1))}%`),
    );
  const rows = counts.map(([code, count]) => row(nameOf(coloring, code), count, coloring.colors[code] ?? MISSING));
  if (rest.length) rows.push(row(`${rest.length} more`, rest.reduce((sum, [, count]) => sum + count, 0), MISSING));
  return part(heading, element("ul", { className: "make-up" }, ...rows));
}

function annotations(cell, colorings, map) {
  const rows = colorings.flatMap((coloring) => {
    const value = valuesOn(coloring, map)[cell];
    const text = coloring.categories ? nameOf(coloring, value) : Number.isNaN(value) ? "no value" : rounded(value);
    return [element("dt", {}, coloring.name), element("dd", {}, text)];
  });
  return element("dl", {}, ...rows);
}

// `selected` are cells, `finding` is what chose them if anything did, and `columns` are the labellings to count by.
export function showSelection(selected, finding, columns) {
  byId("selection").hidden = !selected;
  if (!selected) return;
  byId("selection-title").textContent = finding?.title ?? `${counted(selected.length)} selected`;
  byId("selection-count").textContent = finding ? `${counted(selected.length)} selected` : "";
  byId("selection-mark").className = `mark ${finding?.mark}`;
  byId("selection-mark").hidden = !finding?.mark;
  byId("selection-note").textContent = finding?.note ?? "";
  byId("selection-parts").replaceChildren(
    ...(finding?.facts ?? []).map(([heading, text]) => part(heading, element("p", {}, text))),
    ...columns.map((column) => makeUp(column.name, selected, column)),
  );
}

export function showPick(pick, names, groups) {
  byId("pick").hidden = !pick;
  if (!pick) return;
  byId("pick-title").textContent = `${names[pick.cell]} (${nameOf(groups, groups.values[0][pick.cell])})`;
  const kinds = tally(pick.neighbors, groups.values[0]).map(([code, count]) => `${count} of “${nameOf(groups, code)}”`);
  byId("pick-note").textContent = `Blue lines lead to its nearest cells in the data: ${kinds.join(", ")}.`;
}

export function showTip(name, cell, colorings, map, [x, y]) {
  const tip = byId("tip"), { clientWidth, clientHeight } = document.documentElement;
  tip.replaceChildren(element("strong", {}, name), annotations(cell, colorings, map));
  const beside = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
  tip.style.left = beside(x, tip.offsetWidth, clientWidth);
  tip.style.top = beside(y, tip.offsetHeight, clientHeight);
}
