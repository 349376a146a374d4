// Whatever changes the page's state calls redraw(), and the whole page is described anew.

let draw = () => {};
let isDue = false;

/** @param {() => void} callback */
export function onRedraw(callback) {
  draw = callback;
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}
