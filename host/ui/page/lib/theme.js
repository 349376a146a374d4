// The page follows the system's light or dark setting until the user picks the other one.

import { redraw } from "./redraw.js";

const KEY = "reeve.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", redraw);

function systemTheme() {
  return prefersDark.matches ? "dark" : "light";
}

export function otherTheme() {
  return (localStorage.getItem(KEY) ?? systemTheme()) === "dark" ? "light" : "dark";
}

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "system";
}

export function toggleTheme() {
  const theme = otherTheme();
  if (theme === systemTheme()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, theme);
  applyTheme();
  redraw();
}
