import { patch } from "./lib/dom.js";
import { listenToKeys } from "./lib/keyboard.js";
import { onRedraw, redraw } from "./lib/redraw.js";
import { route } from "./lib/route.js";
import { startPolling, takeToken, withReads } from "./lib/server.js";
import { applyTheme } from "./lib/theme.js";
import { shell } from "./parts/shell.js";
import { views } from "./views/index.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
/** @type {string | undefined} */
let shownView;

onRedraw(() => {
  const { view: name } = route();
  const view = views.find((it) => it.name === name);
  const hadFocus = app.contains(document.activeElement);
  withReads(() => patch(app, [shell(views, view)]));
  document.title = `${view?.title ?? "Not found"} · Reeve`;

  const isNewView = shownView !== undefined && shownView !== name;
  shownView = name;
  if (isNewView) scrollTo(0, 0);
  // Otherwise a keyboard or a screen reader would start again from the top of the page.
  if (isNewView || (hadFocus && !app.contains(document.activeElement))) {
    app.querySelector("h1")?.focus({ preventScroll: true });
  }
});

addEventListener("hashchange", () => {
  takeToken();
  redraw();
});
takeToken();
applyTheme();
listenToKeys(views.map((it) => it.name));
startPolling();
redraw();
