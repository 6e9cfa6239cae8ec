// The theme follows the system's until the button chooses the other.

import { byId } from "./dom.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");
const current = () => localStorage.getItem("theme") ?? systemTheme();
const other = () => (current() === "dark" ? "light" : "dark");

function apply() {
  document.documentElement.dataset.theme = current();
  byId("theme").textContent = other() === "dark" ? "Dark theme" : "Light theme";
}

byId("theme").addEventListener("click", () => {
  if (other() === systemTheme()) localStorage.removeItem("theme");
  else localStorage.setItem("theme", other());
  apply();
});
system.addEventListener("change", apply);
apply();
