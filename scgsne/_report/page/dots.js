// Cells as round dots, put straight into a canvas's pixels. That needs no graphics card, and nothing that a browser
// may lack or lose; `arc` for each cell would take many times as long.

const PHASES = 4; // places within a pixel, along each axis, for which a dot's shape is worked out
const OPACITY = 0.9;

let image; // one for all maps, with a margin so that no dot needs clipping

// For each phase, the pixels that a dot touches, as pairs of an offset and a weight out of 256.
function stamps(radius, stride, opacity) {
  const reach = Math.ceil(radius + 1);
  return Array.from({ length: PHASES * PHASES }, (_, phase) => {
    const [x, y] = [phase % PHASES, Math.floor(phase / PHASES)].map((step) => (step + 0.5) / PHASES - 0.5), pairs = [];
    for (let down = -reach; down <= reach; down++) {
      for (let across = -reach; across <= reach; across++) {
        const cover = Math.min(1, radius + 0.5 - Math.hypot(across - x, down - y));
        if (cover > 0.05) pairs.push(down * stride + across, Math.round(256 * opacity * cover));
      }
    }
    return Int32Array.from(pairs);
  });
}

export const rgbOf = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

// Lays out the places and colours of some cells in the order of drawing, so that each frame reads straight through.
export function gathered(cells, map, colors) {
  const [x, y, color] = [Float64Array, Float64Array, Uint16Array].map((Kind) => new Kind(cells.length));
  cells.forEach((cell, turn) => {
    x[turn] = map.x[cell];
    y[turn] = map.y[cell];
    color[turn] = colors[cell];
  });
  return { x, y, color };
}

// Each layer is gathered cells, with the `palette` that their colours point into and a `radius`.
export function drawDots(canvas, camera, layers) {
  const side = canvas.width, edge = Math.ceil(Math.max(...layers.map(({ radius }) => radius))) + 2;
  const margin = 16 * Math.ceil(edge / 8), stride = side + 2 * margin, pen = canvas.getContext("2d");
  if (image?.width !== stride) image = pen.createImageData(stride, stride);
  const pixels = new Int32Array(image.data.buffer).fill(-1), scale = side / 2 / camera.reach;
  const left = stride / 2 - camera.x * scale, top = stride / 2 + camera.y * scale;
  for (const { x, y, color, palette, radius, opacity = OPACITY } of layers) {
    const inks = Int32Array.from(palette.map(rgbOf), ([red, green, blue]) => red | green << 8 | blue << 16);
    const shapes = stamps(radius, stride, opacity), low = margin - edge, high = stride - low;
    for (let cell = 0; cell < x.length; cell++) {
      const across = left + x[cell] * scale, down = top - y[cell] * scale;
      if (across < low || across >= high || down < low || down >= high) continue;
      const shape = shapes[(down * PHASES | 0) % PHASES * PHASES + (across * PHASES | 0) % PHASES];
      const at = (down | 0) * stride + (across | 0), ink = inks[color[cell]];
      const redBlue = ink & 0xff00ff, green = ink & 0xff00; // two channels are mixed by one product
      for (let pair = 0; pair < shape.length; pair += 2) {
        const pixel = at + shape[pair], weight = shape[pair + 1], old = pixels[pixel];
        pixels[pixel] = 0xff000000 |
          (Math.imul(redBlue, weight) + Math.imul(old & 0xff00ff, 256 - weight)) >>> 8 & 0xff00ff |
          (green * weight + (old & 0xff00) * (256 - weight)) >> 8 & 0xff00;
      }
    }
  }
  pen.putImageData(image, -margin, -margin);
}
