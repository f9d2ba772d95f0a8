// The cells that the page holds, and what is computed from them. Nothing here touches the page.

const PATH_REACH = 0.08; // of half the map: the cells this near to a path are its own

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
  let row = 0, data; // the data are the largest part, so they wait for the first pick
  cells.rows &&= (await unpack(cells.rows)).map((step) => row += step); // they stand in for names that are withheld
  cells.names = cells.rows
    ? Array.from(cells.rows, (row) => `row ${row}`)
    : JSON.parse(new TextDecoder().decode(await inflate(cells.names)));
  for (const map of cells.maps) [map.x, map.y, map.islands] = await all([...map.axes, map.islands]);
  for (const coloring of cells.colorings) coloring.values = await all(coloring.values);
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

// A finding lists its cells, or names groups, an island, a path on a map, or a colouring with a bound.
export function cellsOf(finding, { names, maps, colorings }) {
  const { cells, codes, path, island, coloring, below = Infinity, map } = finding, { x, y, islands } = maps[map ?? 0];
  const where = (test) => cellsWhere(names.length, test);
  if (cells) return cells;
  if (codes) return where((cell) => codes.includes(colorings[0].values[0][cell]));
  if (island >= 0) return where((cell) => islands[cell] === island);
  if (path) return where((cell) => path.some((at) => Math.hypot(x[cell] - at[0], y[cell] - at[1]) < PATH_REACH));
  return where((cell) => valuesOn(colorings[coloring], map)[cell] < below);
}

// Returns categories of a colouring, a colouring or a cell. A whole name wins over a part of one.
export function search(text, { colorings, names }) {
  const lower = text.trim().toLowerCase();
  const tests = [
    (name) => name === text,
    (name) => name.toLowerCase() === lower,
    (name) => name.toLowerCase().includes(lower),
  ];
  for (const matches of tests) {
    for (const coloring of colorings) {
      const codes = (coloring.categories ?? []).flatMap((name, code) => matches(name) ? [code] : []);
      if (codes.length) return { coloring, codes };
    }
    const coloring = colorings.find(({ name }) => matches(name)), cell = names.findIndex(matches);
    if (coloring || cell >= 0) return { coloring, cell };
  }
}
