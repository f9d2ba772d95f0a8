// The mouse, the fingers and the keys on one map, turned into what they mean.

const SLACK = { mouse: 4, touch: 10, pen: 6 }; // pixels that a click may slip
const PANS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOMS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

// `on` is asked isLassoing(), and told of hover(cell), click(cell), flag(finding) and lasso(cells).
export function listen(view, on) {
  const { stage } = view, pointers = new Map();
  let gesture, takesWheel = false;
  const place = ({ clientX, clientY }) => {
    const { left, top } = stage.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  const between = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const middleOf = (a, b) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];

  stage.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, place(event));
    takesWheel = true;
    // The menu is read now, since a browser may change it without a word when it goes back or reloads.
    const kind = pointers.size > 1 ? "move" : event.shiftKey || on.isLassoing() ? "lasso" : "move";
    gesture = { kind, path: [place(event)], isClick: pointers.size === 1 };
    view.mark({ lasso: [] });
  });

  stage.addEventListener("pointermove", (event) => {
    const now = place(event), before = pointers.get(event.pointerId);
    if (!before) return event.pointerType === "touch" || on.hover(view.cellAt(now, 8));
    if (gesture.isClick && between(now, gesture.path[0]) < (SLACK[event.pointerType] ?? SLACK.mouse)) return;
    gesture.isClick = false;
    pointers.set(event.pointerId, now);
    on.hover();
    const [, other] = [...pointers].find(([id]) => id !== event.pointerId) ?? [];
    if (other) view.move(middleOf(before, other), middleOf(now, other), between(now, other) / between(before, other));
    else if (gesture.kind === "move") view.move(before, now);
    else view.mark({ lasso: gesture.path = [...gesture.path, now] });
  });

  stage.addEventListener("pointerup", (event) => {
    if (!pointers.delete(event.pointerId)) return;
    const at = place(event), reach = event.pointerType === "touch" ? 20 : 10;
    view.mark({ lasso: [] });
    if (gesture.isClick) {
      const finding = view.flagAt(at), cell = view.cellAt(at, reach);
      if (finding !== undefined) on.flag(finding);
      else if (cell !== undefined) on.click(cell);
    } else if (gesture.kind === "lasso") on.lasso(view.cellsInside(gesture.path));
  });

  stage.addEventListener("pointercancel", ({ pointerId }) => {
    pointers.delete(pointerId);
    view.mark({ lasso: [] });
  });

  stage.addEventListener("pointerleave", () => {
    takesWheel = false;
    on.hover();
  });

  // The wheel belongs to the page until the map is clicked, and again once the map is whole. A pinch on a touchpad
  // comes as the wheel with Ctrl.
  stage.addEventListener("wheel", (event) => {
    on.hover();
    if (!event.ctrlKey && !event.metaKey && (!takesWheel || (event.deltaY > 0 && view.camera.reach >= 1))) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey && Math.abs(event.deltaY) < 30 ? 4 : 1);
    view.move(place(event), place(event), Math.exp(-pixels / 400));
  }, { passive: false });

  function press(key) {
    const { side } = view, middle = [side / 2, side / 2];
    if (key in PANS) view.move(middle, middle.map((pixel, axis) => pixel + PANS[key][axis] * side / 10));
    else if (key in ZOOMS) view.move(middle, middle, ZOOMS[key]);
    else if (key === "0") view.reset();
    else if (key === "Enter") view.cellAt(middle, Infinity) >= 0 && on.click(view.cellAt(middle, Infinity));
    else if (key.toLowerCase() === "s") on.lasso(view.cellsInView());
    else return false;
    return true;
  }

  for (const button of view.figure.querySelectorAll("[data-key]")) {
    button.addEventListener("click", () => press(button.dataset.key));
  }
  stage.addEventListener("keydown", (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.altKey && press(event.key)) event.preventDefault();
  });
}
