// The middlewares in order, with their priorities and settings.

import { call } from "./api.js";
import { byId, html, say } from "./dom.js";
import { field } from "./field.js";

const priorities = "SPIDER_MIDDLEWARES";
// Listing the middlewares builds a chain, so while the settings stay the same it is done seldom.
const relistInterval = 10_000;
const scopePicker = byId("scope");

let crawl;
let refreshing = Promise.resolve();
let listed = { key: "", at: 0 };
let built = { key: "" };

/** Refreshes run one after another, so that a slow answer never replaces a later one. */
export function refreshChain(name = crawl) {
  crawl = name;
  return (refreshing = refreshing.then(refresh, refresh));
}

async function refresh() {
  const query = { crawl: scopePicker.value === "one" ? crawl : "" };
  const [settings, changes, crawlSettings] = await Promise.all([
    call("v1/settings", { query }), call("v1/settings/changes", { query }), call("v1/settings", { query: { crawl } }),
  ]);
  const key = JSON.stringify([query, settings, changes, crawlSettings]);
  if (key === listed.key && Date.now() - listed.at < relistInterval) return;
  const [middlewares, help] = await Promise.all([call("v1/middlewares", { query }), call("v1/settings/help")]);
  listed = { key, at: Date.now() };
  build(middlewares.map((middleware) => middleware.name).sort(), help, query);
  show(middlewares, settings, changes);
  showOverrides(settings, crawlSettings);
}

/** Makes the fields, only when which ones exist has changed: they may hold an edit. */
function build(names, help, query) {
  const key = JSON.stringify([names, help, query]);
  if (key === built.key) return;
  const patch = async (body) => {
    await call("v1/settings", { method: "PATCH", query, body });
    await refreshChain();
  };
  built = { key, fields: new Map(), stages: new Map() };
  const rowsOf = (middleware) => help
    .filter((setting) => setting.middleware === middleware && setting.name !== priorities)
    .map((setting) => settingRow(setting, patch));
  for (const name of names) built.stages.set(name, stage(name, rowsOf(name), patch));
  byId("general-settings").replaceChildren(...rowsOf(""));
}

function settingRow({ name, help, default: fallback }, patch) {
  const editor = field({ id: `setting-${name}`, label: name, help, isSwitch: typeof fallback === "boolean",
    save: (value) => patch({ [name]: value }) });
  built.fields.set(name, editor);
  return html("div", { class: Array.isArray(fallback) ? "setting list" : "setting" },
    html("label", { for: editor.input.id, title: help }, name), editor.undo, editor.input, editor.error);
}

function stage(name, rows, patch) {
  const priority = field({ id: `priority-${name}`, label: `Priority of ${name}`, help: "Priority; 0 turns it off",
    save: (value) => patch({ [priorities]: { [name]: value } }) });
  priority.input.inputMode = "numeric";
  const hooks = html("span", { class: "muted hooks" });
  const settings = html("div", {}, rows);
  const toggle = html("button", { type: "button", class: "toggle", onclick: () => expand(settings.hidden) }, html("b", {}, name), hooks);
  toggle.disabled = !rows.length;
  function expand(open) {
    settings.hidden = !open;
    toggle.setAttribute("aria-expanded", open);
  }
  const element = html("li", { "data-name": name },
    html("div", { class: "stage" }, toggle, priority.undo, priority.input), priority.error, settings);
  return { element, expand, hooks, priority };
}

const shortHookName = (hook) => hook.replace(/^process_(spider_)?|_requests$/g, "");

function show(middlewares, settings, changes) {
  for (const [name, editor] of built.fields) editor.show(settings[name], Object.hasOwn(changes, name));
  for (const { name, priority, enabled, hooks } of middlewares) {
    const row = built.stages.get(name);
    if (!row.element.isConnected) row.expand(enabled);
    row.priority.show(priority, Object.hasOwn(changes[priorities] ?? {}, name));
    row.hooks.textContent = enabled ? hooks.map(shortHookName).join(" · ") : priority ? "not configured" : "off";
  }
  const focused = document.activeElement;
  for (const [id, enabled] of [["chain", true], ["idle", false]]) {
    const wanted = middlewares.filter((m) => m.enabled === enabled).map((m) => built.stages.get(m.name).element);
    const present = byId(id).children;
    if (wanted.length !== present.length || wanted.some((element, i) => element !== present[i])) byId(id).replaceChildren(...wanted);
  }
  if (focused !== document.activeElement) focused.focus(); // moving an element blurs it
  byId("idle-title").hidden = !byId("idle").firstChild;
}

function showOverrides(settings, crawlSettings) {
  // The default crawl always has an idle timeout of its own.
  const own = Object.keys(settings).filter((name) =>
    name !== "CRAWL_IDLE_TIMEOUT" && JSON.stringify(settings[name]) !== JSON.stringify(crawlSettings[name]));
  say(byId("overrides"), own.length ? `This crawl has its own ${own.join(", ")}. Choose “For this crawl only” to see them.` : "");
}

scopePicker.addEventListener("change", () => refreshChain().catch(() => {})); // the next poll reports a failure
