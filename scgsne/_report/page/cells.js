// The cells that the page holds, and what is computed from them. Nothing here touches the page.

async function inflate(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// The inverse of `pack` in packing.py.
async function unpack({ bytes, width, low, step, top, far }) {
  const planes = await inflate(bytes), values = new Float64Array(planes.length / width);
  for (let i = 0; i < values.length; i++) {
    let steps = 0;
    for (let plane = width - 1; plane >= 0; plane--) steps = steps * 256 + planes[plane * values.length + i];
    values[i] = steps > top ? far[steps - top - 1] : steps ? low + (steps - 1) * step : NaN;
  }
  return values;
}

export async function load(json) {
  const all = (packed) => Promise.all(packed.map(unpack)), cells = JSON.parse(json);
  let row = 0; // where the names are withheld, the cells go by their rows, which are stored as differences
  cells.names = cells.rows
    ? Array.from(await unpack(cells.rows), (step) => `row ${row += step}`)
    : JSON.parse(new TextDecoder().decode(await inflate(cells.names)));
  for (const map of cells.maps) [map.x, map.y] = await all(map.axes);
  for (const coloring of cells.colorings) coloring.values = await all(coloring.values);
  let data; // the largest part, so it waits for the first pick
  cells.readData = () => data ??= all(cells.data);
  return cells;
}

// A score has values for each map, and anything else has one set for all.
export const valuesOn = (coloring, map) => coloring.values[map] ?? coloring.values[0];

export function cellsWhere(count, test) {
  const found = [];
  for (let cell = 0; cell < count; cell++) if (test(cell)) found.push(cell);
  return found;
}

export function distancesFrom(picked, columns, nNeighbors) {
  const distances = new Float64Array(columns[0].length);
  for (const column of columns) {
    for (let cell = 0; cell < column.length; cell++) distances[cell] += (column[cell] - column[picked]) ** 2;
  }
  distances.forEach((squared, cell) => distances[cell] = Math.sqrt(squared));
  const sorted = distances.slice().sort(), last = sorted.length - 1, reach = sorted[Math.min(nNeighbors, last)];
  const neighbors = cellsWhere(distances.length, (cell) => cell !== picked && distances[cell] <= reach)
    .sort((a, b) => distances[a] - distances[b]).slice(0, nNeighbors);
  return { distances, neighbors, range: [sorted[1], sorted[Math.floor(0.95 * last)]] };
}

// Returns [category, count] pairs, the commonest first. The category of a missing value is NaN.
export function tally(cells, codes) {
  const counts = new Map();
  for (const cell of cells) counts.set(codes[cell], (counts.get(codes[cell]) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

// Each cell's place in a palette that ends in the two greys, and the order in which to draw the cells.
export function paint(coloring, values, selected) {
  const count = values.length, shades = coloring.colors.length, [low, high] = coloring.range ?? [];
  const color = new Uint16Array(count), layers = Array.from({ length: shades + 2 }, () => []);
  for (let turn = 0; turn < count; turn++) {
    const cell = (turn * 15485863) % count; // a large prime mixes the cells, so that no batch hides another
    const value = values[cell];
    if (selected && !selected[cell]) {
      color[cell] = shades + 1;
      layers[0].push(cell);
    } else if (Number.isNaN(value)) {
      color[cell] = shades;
      layers[1].push(cell);
    } else if (coloring.categories) {
      color[cell] = value;
      layers[2 + coloring.heights[value]].push(cell);
    } else {
      const shade = Math.max(0, Math.min(shades - 1, Math.floor(shades * (value - low) / (high - low || 1))));
      color[cell] = shade;
      layers[2 + { high: shade, low: shades - 1 - shade, none: 0 }[coloring.on_top]].push(cell);
    }
  }
  return { color, order: layers.flat() };
}

// A spreadsheet would run "=…", and turn "007" or "1-2" into a number or a date. An apostrophe keeps them text.
export function asCsv(names, areRows) {
  if (areRows) return `row\r\n${names.map((name) => `${name.slice(4)}\r\n`).join("")}`;
  const changes = /^\s|^[=+\-@'＝＋－＠]|^(?!(0|[1-9]\d{0,10})$)[\d.(][\d\s.,:/eE%()+-]*$/;
  const quoted = (name) => `"${changes.test(name) ? "'" : ""}${name.replaceAll('"', '""')}"`;
  return `\ufeff${["cell", ...names].map(quoted).join("\r\n")}\r\n`;
}
