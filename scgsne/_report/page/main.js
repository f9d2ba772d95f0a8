// What the reader has chosen, and the controls that change it.

import { cellsOf, cellsWhere, distancesFrom, load, search } from "./cells.js";
import { listen } from "./gestures.js";
import { paint } from "./looks.js";
import { MapView } from "./map.js";
import { byId, counted, document, showPick, showSelection, showTip } from "./panels.js";
import { saveImage, saveNames } from "./saving.js";

const PRINTED_SIDE = 400, PRINTED_RATIO = 4;

const cells = await load(byId("cells").textContent), count = cells.names.length, [groups] = cells.colorings;
const distance = cells.colorings.at(-1), all = (selector) => [...document.querySelectorAll(selector)];
// A selection has `cells`, and the `finding`, or the `coloring` and `codes`, that they came from. `lasso` is the last
// one that was drawn by hand, which no click loses.
const state = { coloring: groups, selection: null, pick: null, lasso: null };
const legends = all(".legend"), boxes = all(".legend input");
const placeOf = (control) => [cells.colorings[legends.indexOf(control.closest(".legend"))], +control.value];
let selected; // the cells of the selection that are shown

function update(changes) {
  const { coloring, selection, pick } = Object.assign(state, changes), isShown = new Uint8Array(count).fill(1);
  const hidden = boxes.filter((box) => !box.checked).map(placeOf),
    hiddenOf = (column) => new Set(hidden.filter(([owner]) => owner === column).map(([, code]) => code));
  for (const column of new Set(hidden.map(([owner]) => owner))) {
    const codes = hiddenOf(column);
    column.values[0].forEach((code, cell) => isShown[cell] &= !codes.has(code));
  }
  selected = selection?.cells.filter((cell) => isShown[cell]);
  const painted = coloring.values.map((values) => paint(coloring, values, isShown, selected));
  const finding = selection?.finding, showsMarks = byId("marks").checked, hiddenGroups = hiddenOf(groups);
  const isNamed = (code) =>
    !hiddenGroups.has(code) && (selection?.coloring !== groups || selection.codes.includes(code));
  views.forEach((view, map) =>
    view.show(painted[map] ?? painted[0], {
      picked: pick?.cell,
      neighbors: pick?.neighbors ?? [],
      path: (finding?.map === map && finding.path) || [],
      flags: cells.findings.filter((one) => showsMarks && !selection && one.map === map && one.at),
      labels: (showsMarks && (coloring === groups || !coloring.categories) ? view.map.labels : [])
        .filter(({ code }) => isNamed(code))
        .map(({ code, at }) => ({ text: groups.categories[code], at, isRare: groups.heights[code] > 0 })),
    })
  );
  showPanels(count - isShown.reduce((sum, one) => sum + one));
}

function showPanels(nHidden) {
  const { coloring, selection, pick, lasso } = state, place = cells.colorings.indexOf(coloring);
  byId("coloring").value = place;
  legends.forEach((legend, turn) => legend.hidden = turn !== place);
  for (const button of legends[place].querySelectorAll("button")) {
    button.setAttribute("aria-pressed", selection?.coloring === coloring && selection.codes.includes(+button.value));
  }
  byId("hidden-note").hidden = !nHidden;
  byId("hidden-count").textContent = `${counted(nHidden)} hidden`;
  byId("key-grey").hidden = !selection;
  byId("key-flag").hidden = !views.some((view) => view.marks.flags.length);
  showSelection(selected, selection?.finding, [...new Set([groups, coloring])].filter((column) => column.categories));
  showPick(pick, cells.names, groups);
  byId("by-distance").hidden = coloring === distance;
  byId("answer").classList.toggle("rises", Boolean(pick || selection?.finding));
  byId("help").hidden = Boolean(selection || pick);
  byId("back").hidden = !lasso || selection === lasso;
  byId("back").textContent = `Back to your ${counted(lasso?.cells.length ?? 0)}`;
  const kin = kinOf(selection?.finding);
  byId("steps").hidden = kin.length < 2;
  byId("step").textContent = `${kin.indexOf(selection?.finding) + 1} of ${kin.length}`;
}

const kinOf = (finding) => cells.findings.filter(({ kind }) => kind && kind === finding?.kind);

// A narrow screen shows one map at a time.
function turnTo(map) {
  views.forEach((view, turn) => view.figure.classList.toggle("behind", turn !== map));
  all("[data-map]").forEach((tab, turn) => tab.setAttribute("aria-pressed", turn === map));
}

function choose(changes, inSight = changes.selection?.cells) {
  update(changes);
  if (inSight?.length) views.forEach((view) => view.reveal(inSight));
}

function unhide(test = () => true) {
  for (const box of boxes) box.checked ||= test(...placeOf(box));
}

function chooseCategories(coloring, codes) {
  unhide((owner, code) => owner === coloring && codes.includes(code));
  const found = { coloring, codes, cells: cellsWhere(count, (cell) => codes.includes(coloring.values[0][cell])) };
  choose({ coloring, selection: codes.length ? found : null, pick: null });
}

function clickCategory(coloring, code, adds) {
  const before = state.selection?.coloring === coloring ? state.selection.codes : [];
  const others = before.filter((other) => !Object.is(other, code)), wasChosen = others.length < before.length;
  chooseCategories(
    coloring,
    adds ? (wasChosen ? others : [...others, code]) : wasChosen && !others.length ? [] : [code],
  );
}

const selectionOf = (finding) =>
  finding
    ? { finding, cells: cellsOf(finding, cells), ...(finding.codes && { coloring: groups, codes: finding.codes }) }
    : null;

function chooseFinding(finding) {
  const coloring = cells.colorings[finding.coloring] ??
    (finding.codes || state.coloring === distance ? groups : state.coloring);
  unhide();
  if (finding.map >= 0) turnTo(finding.map);
  choose({ coloring, selection: selectionOf(finding), pick: null });
}

// With `map`, the cell's island on that map is chosen too, unless that would grey the distances out.
async function pickCell(cell, { map, coloring = state.coloring } = {}) {
  byId("maps").setAttribute("aria-busy", true);
  const { distances, neighbors, range } = distancesFrom(cell, await cells.readData(), cells.n_neighbors);
  Object.assign(distance, { values: [distances], range });
  const isItsIsland = (one) => map >= 0 && one.map === map && one.island === cells.maps[map].islands[cell];
  const island = coloring !== distance && cells.findings.find(isItsIsland);
  choose({ coloring, selection: selectionOf(island), pick: { cell, neighbors } }, [cell]);
  byId("maps").setAttribute("aria-busy", false);
}

function chooseColoring(coloring) {
  if (coloring === distance) pickCell(state.pick?.cell ?? cells.typical, { coloring });
  else update({ coloring });
}

function find(text) {
  const found = text.trim() ? search(text, cells) : {};
  byId("not-found").hidden = Boolean(found);
  if (found?.codes) chooseCategories(found.coloring, found.codes);
  else if (found?.coloring) chooseColoring(found.coloring);
  else if (found?.cell >= 0) {
    unhide((owner, code) => Object.is(owner.values[0][found.cell], code));
    pickCell(found.cell);
  }
}

function hover(cell, map) {
  byId("tip").hidden = cell === undefined;
  for (const view of views) if (view.marks.hovered !== cell) view.mark({ hovered: cell });
  if (cell === undefined) return;
  const [x, y] = views[map].pixelOf(cell), { left, top } = views[map].stage.getBoundingClientRect();
  showTip(cells.names[cell], cell, cells.colorings.slice(0, state.pick ? undefined : -1), map, [left + x, top + y]);
}

const views = all("figure.map").map((figure, map) => {
  const view = new MapView(
    figure,
    cells.maps[map],
    () => views.forEach((other) => other !== view && other.follow(view)),
  );
  figure.querySelector(".save").addEventListener("click", () => saveImage(view, state.coloring));
  listen(view, {
    isLassoing: () => byId("drag").value === "lasso",
    hover: (cell) => hover(cell, map),
    click: (cell) => pickCell(cell, { map }).then(() => hover()),
    flag: chooseFinding,
    lasso: (found) => found.length && choose({ selection: state.lasso = { cells: found } }),
  });
  return view;
});

const on = (id, type, listener) => byId(id).addEventListener(type, listener);
const withoutPick = () => ({ pick: null, coloring: state.coloring === distance ? groups : state.coloring });
const step = (by) => {
  const { finding } = state.selection, kin = kinOf(finding);
  chooseFinding(kin.at((kin.indexOf(finding) + by) % kin.length));
};
on("coloring", "change", ({ target }) => chooseColoring(cells.colorings[target.value]));
on("marks", "change", () => update({}));
on("find", "keydown", ({ key, target }) => key === "Enter" && find(target.value));
on("find", "input", ({ inputType = "insertReplacementText", target }) => {
  find(inputType === "insertReplacementText" ? target.value : ""); // a suggestion needs no Enter
});
on("legends", "change", () => update({}));
on("legends", "click", ({ target, shiftKey }) => {
  const button = target.closest(".legend button");
  if (button) clickCategory(...placeOf(button), shiftKey);
});
on("show-all", "click", () => {
  unhide();
  update({});
});
on("by-distance", "click", () => chooseColoring(distance));
on("previous", "click", () => step(-1));
on("next", "click", () => step(1));
on("back", "click", () => choose({ selection: state.lasso }));
on("clear-selection", "click", () => update({ selection: null, ...withoutPick() }));
on("clear-pick", "click", () => update(withoutPick()));
on("maps", "keydown", ({ key }) => key === "Escape" && update({ selection: null, ...withoutPick() }));
on("save-names", "click", () => {
  const names = selected.map((cell) => `${(cells.rows ?? cells.names)[cell]}`);
  saveNames(cells.rows ? "row" : "cell", names);
});
// The clipboard's newer interface is closed to a page in a notebook's frame.
on("copy", "click", () => {
  globalThis.getSelection().selectAllChildren(byId("methods-text"));
  byId("copied").textContent = document.execCommand("copy") ? "Copied, with the references." : "Press Ctrl+C to copy.";
});
document.addEventListener("click", (event) => {
  const { finding, pick, map } = event.target.closest("[data-finding], [data-pick], [data-map]")?.dataset ?? {};
  if (map) turnTo(+map);
  if (!finding && !pick) return;
  event.preventDefault();
  if (finding) chooseFinding(cells.findings[finding]);
  else pickCell(+pick, { coloring: distance });
  const { figure, stage } = views[cells.findings[finding]?.map] ?? views.find((view) => view.side);
  figure.scrollIntoView();
  stage.focus({ preventScroll: true });
});
// No frame is drawn between this event and the printout, which also shows the maps that a narrow screen keeps behind.
globalThis.addEventListener("beforeprint", () => {
  for (const view of views) {
    view.drawCells(view.canvas, PRINTED_SIDE, PRINTED_RATIO);
    view.drawMarks(view.overlay, PRINTED_SIDE, PRINTED_RATIO);
  }
});
globalThis.addEventListener("afterprint", () => views.forEach((view) => view.redraw()));

document.body.classList.add("live");
turnTo(0);
update({});
globalThis.requestAnimationFrame(() => byId("maps").setAttribute("aria-busy", false));
