"use strict";
// What every page's script starts with. Data reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return groups;
}

const distinct = (values) => [...new Set(values)];
const extent = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
const dates = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
const when = (seconds) => dates.format(seconds * 1000);

// A case's id, which wraps between its parameters.
const caseName = (id) => element("code", { class: "name" }, id.split(/(?<=[[,])/).map((part) => [part, element("wbr")]));

// What the reader has chosen. It lives in the browser's history entry, so that Back restores the controls and what
// they control from one place. The controls have autocomplete="off", or the browser would restore them on its own.
const view = { ...history.state };

function remember(changes) {
  Object.assign(view, changes);
  try {
    history.replaceState(view, "");
  } catch {
    // A browser may refuse this in a sandboxed frame. The page then comes back as it first opened.
  }
}

// Keeps an input or a select equal to its entry in `view`, and returns the function that sets both.
function bindControl(control, changed) {
  const set = (value) => {
    control.value = value;
    if (control.selectedIndex < 0) control.selectedIndex = 0;
    remember({ [control.id]: control.value });
  };
  set(view[control.id] ?? control.value);
  control.oninput = () => {
    set(control.value);
    changed();
  };
  return set;
}

// Buttons, because a link to a fragment would load the parent's address into a frame.
function fillNavigation() {
  for (const section of document.querySelectorAll("section:not([hidden])")) {
    const button = element("button", { class: section.className }, section.querySelector("h2").textContent);
    button.onclick = () => section.scrollIntoView();
    document.querySelector("nav").append(button);
  }
}
