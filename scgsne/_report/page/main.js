// What the reader has chosen, and the controls that change it.

import { asCsv, cellsWhere, distancesFrom, load, paint, valuesOn } from "./cells.js";
import { MapView } from "./map.js";
import { annotations, byId, counted, document, download, legend, makeUp, saveImage } from "./panels.js";

const PATH_REACH = 0.08; // of half the map: the cells this near to a path are its own

const cells = await load(byId("cells").textContent), count = cells.names.length, [groups] = cells.colorings;
const state = { coloring: groups, selection: null, pick: null };
const shownColoring = () => state.pick?.coloring ?? state.coloring;
let views = [], drawing = Promise.resolve(), turn = 0, legendOf;

// The library takes one drawing at a time, so changes queue, and only the last is drawn.
function update(changes) {
  const { selection, pick } = Object.assign(state, changes), coloring = shownColoring(), mine = ++turn;
  const selected = selection && new Uint8Array(count);
  for (const cell of selection?.cells ?? []) selected[cell] = 1;
  showPanels();
  byId("maps").ariaBusy = true;
  drawing = drawing.then(async () => {
    if (mine !== turn) return;
    await Promise.all(views.map((view, map) => {
      view.marks = { picked: pick?.cell, neighbors: pick?.neighbors, labels: labelsOn(map) };
      if (selection?.path && selection.map === map) view.marks.path = selection.path;
      const painted = paint(coloring, valuesOn(coloring, map), selected);
      return view.draw(coloring.colors, painted, selected, selection?.cells.length);
    }));
    byId("maps").ariaBusy = mine !== turn;
  });
}

function labelsOn(map) {
  const { selection } = state, coloring = shownColoring();
  if (!byId("labels").checked || (coloring.categories && coloring !== groups)) return [];
  const chosen = selection?.coloring === groups ? selection.codes : null;
  return cells.maps[map].labels.filter(({ code }) => chosen?.includes(code) ?? true)
    .map(({ code, at }) => ({ text: groups.categories[code], at, isRare: groups.heights[code] > 0 }));
}

function showPanels() {
  const { selection, pick } = state, coloring = shownColoring();
  byId("coloring").value = pick ? "distance" : cells.colorings.indexOf(coloring);
  byId("distance-option").hidden = !pick;
  byId("legend-title").textContent = coloring.name;
  if (legendOf !== coloring) byId("legend").replaceChildren(...legend(legendOf = coloring, chooseCategory));
  for (const button of byId("legend").querySelectorAll("button")) {
    button.ariaPressed = selection?.coloring === coloring && selection.codes.includes(+button.value);
  }
  byId("selection").hidden = !selection;
  if (selection) {
    const { length } = selection.cells, columns = new Set([groups, state.coloring].filter((one) => one.categories));
    byId("selection-title").textContent = `${counted(length)} ${length === 1 ? "cell" : "cells"} selected`;
    byId("selection-note").textContent = selection.note ?? "";
    byId("selection-make-up").replaceChildren(...[...columns].map((column) => makeUp(selection.cells, column)));
  }
  byId("pick").hidden = !pick;
  if (pick) {
    byId("pick-cell").replaceChildren(...annotations(cells.names[pick.cell], pick.cell, [groups], 0));
    byId("pick-title").textContent = `Its ${pick.neighbors.length} true neighbours`;
    byId("pick-make-up").replaceChildren(makeUp(pick.neighbors, groups).lastChild);
  }
}

function categoriesOf(coloring, codes) {
  return { coloring, codes, cells: cellsWhere(count, (cell) => codes.includes(coloring.values[0][cell])) };
}

function chooseCategory(code, adds) {
  const { coloring, selection } = state, before = selection?.coloring === coloring ? selection.codes : [];
  const others = before.filter((other) => !Object.is(other, code)), wasChosen = others.length < before.length;
  const codes = adds ? (wasChosen ? others : [...others, code]) : wasChosen && !others.length ? [] : [code];
  update({ selection: codes.length ? categoriesOf(coloring, codes) : null });
}

async function pickCell(cell) {
  byId("maps").ariaBusy = true;
  const { distances, neighbors, range } = distancesFrom(cell, await cells.readData(), cells.n_neighbors);
  update({ selection: null, pick: { cell, neighbors, coloring: { ...cells.distance, values: [distances], range } } });
}

// `finding` names groups, or a loop, or a map's misplaced cells, or a path on a map.
function showFinding({ codes, coloring: place = 0, below, map, path }, note) {
  const coloring = cells.colorings[place], values = valuesOn(coloring, map);
  const isOnPath = (cell) =>
    path.some(([x, y]) => Math.hypot(cells.maps[map].x[cell] - x, cells.maps[map].y[cell] - y) < PATH_REACH);
  const found = codes
    ? categoriesOf(groups, codes)
    : { cells: cellsWhere(count, path ? isOnPath : (cell) => values[cell] < (below ?? Infinity)) };
  update({ coloring, pick: null, selection: { ...found, map, path, note } });
  for (const view of views) view.lookAt([0, 0], 1);
  byId("maps").scrollIntoView();
  views[map ?? 0]?.stage.focus({ preventScroll: true });
}

function hover(cell, map) {
  const tip = byId("tip");
  tip.hidden = cell === undefined;
  for (const view of views) {
    view.marks.hovered = cell;
    view.drawMarks();
  }
  if (tip.hidden) return;
  const colorings = state.pick ? [state.pick.coloring, ...cells.colorings] : cells.colorings;
  tip.replaceChildren(...annotations(cells.names[cell], cell, colorings, map));
  const [x, y] = views[map].pixelOf(cell), stage = views[map].stage.getBoundingClientRect();
  const beside = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
  tip.style.left = beside(stage.left + x, tip.offsetWidth, document.documentElement.clientWidth);
  tip.style.top = beside(stage.top + y, tip.offsetHeight, document.documentElement.clientHeight);
}

function makeViews() {
  const renderer = document.createElement("canvas").getContext("webgl") && globalThis.reglScatterplot.createRenderer();
  if (!renderer?.isSupported) {
    document.body.classList.add("no-webgl");
    return [];
  }
  globalThis.addEventListener("resize", renderer.refresh);
  return [...document.querySelectorAll("figure.map")].map((figure, map) => {
    figure.querySelector(".save").addEventListener("click", () => saveImage(views[map], shownColoring()));
    return new MapView(figure, cells.maps[map], renderer, {
      hover: (cell) => hover(cell, map),
      pick: pickCell,
      select: (found) => update({ selection: found.length ? { cells: found.toSorted((a, b) => a - b) } : null }),
      move: (moved) => {
        hover();
        views.forEach((view) => view !== moved && view.follow(moved));
      },
    });
  });
}

function findCell(event) {
  event.preventDefault();
  const input = byId("find"), exact = cells.names.indexOf(input.value);
  const cell = exact >= 0 ? exact : cells.names.findIndex((name) => name.includes(input.value.trim()));
  byId("not-found").hidden = cell >= 0;
  if (cell >= 0) pickCell(cell);
}

const on = (id, type, listener) => byId(id).addEventListener(type, listener);
const clear = () => update({ selection: null, pick: null });
views = makeViews();
on("coloring", "change", ({ target }) => update({ coloring: cells.colorings[target.value], pick: null }));
on("labels", "change", () => update({}));
on("drag", "change", ({ target }) => views.forEach((view) => view.plot.set({ mouseMode: target.value })));
on("finder", "submit", findCell);
on("clear-selection", "click", () => update({ selection: null }));
on("clear-pick", "click", () => update({ pick: null }));
on("maps", "keydown", ({ key }) => key === "Escape" && clear());
on("save-names", "click", () => {
  const names = state.selection.cells.map((cell) => cells.names[cell]);
  download(new Blob([asCsv(names, cells.rows)], { type: "text/csv" }), "cells.csv");
});
on("select-methods", "click", () => globalThis.getSelection().selectAllChildren(byId("methods-text")));
document.addEventListener("click", ({ target }) => {
  const source = target.closest("[data-finding]"), example = target.closest("[data-pick]");
  if (source) showFinding(JSON.parse(source.dataset.finding), source.dataset.note);
  if (example) pickCell(+example.dataset.pick).then(() => byId("maps").scrollIntoView());
});
update({});
