"use strict";
// Small SVG plots. Here and in report.js, data reaches the page only as text nodes, never as markup.

const blankSvg = document.getElementById("svg").content.firstChild;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}
const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(blankSvg.namespaceURI, tag), attributes, children);

function figure(value, digits = 4) {
  if (value !== 0 && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e7)) return value.toExponential(1);
  return value.toLocaleString("en", { maximumSignificantDigits: digits });
}

const extent = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];

function linearAxis(values) {
  const [least, most] = extent(values);
  const pad = (most - least || most || 1) * 0.1;
  const [low, high] = [Math.max(0, least - pad), most + pad];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (high - low) / size <= 5);
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push([n * step, figure(n * step, 5)]);
  return { ticks, place: (value) => (value - low) / (high - low) };
}

function logAxis(values) {
  const [least, most] = extent(values).map(Math.log10);
  const [low, high] = [least - 0.2, most + 0.2];
  const factors = high - low < 2.5 ? [1, 2, 5] : [1];
  const ticks = [];
  for (let power = Math.floor(low); power <= high; power += Math.ceil((high - low) / 8)) {
    for (const value of factors.map((factor) => factor * 10 ** power)) {
      if (Math.log10(value) >= low && Math.log10(value) <= high) ticks.push([value, figure(value)]);
    }
  }
  return { ticks, place: (value) => (Math.log10(value) - low) / (high - low) };
}

class Plot {
  constructor(xAxis, yAxis, { xLabel, yLabel, height }) {
    Object.assign(this, { left: 68, right: 570, top: 8, bottom: height - (xLabel ? 38 : 22) });
    this.x = (value) => this.left + xAxis.place(value) * (this.right - this.left);
    this.y = (value) => this.bottom - yAxis.place(value) * (this.bottom - this.top);
    this.svg = fill(blankSvg.cloneNode(), { viewBox: `0 0 600 ${height}`, "aria-label": yLabel }, []);
    for (const [value, text] of xAxis.ticks) {
      this.vertical(value, "grid");
      this.add("text", { x: this.x(value), y: this.bottom + 15, "text-anchor": "middle" }, text);
    }
    for (const [value, text] of yAxis.ticks) {
      this.horizontal(value, "grid");
      this.add("text", { x: this.left - 6, y: this.y(value) + 4, "text-anchor": "end" }, text);
    }
    this.add("text", { x: (this.left + this.right) / 2, y: height - 4, "text-anchor": "middle" }, xLabel);
    const turned = `translate(11 ${(this.top + this.bottom) / 2}) rotate(-90)`;
    this.add("text", { transform: turned, "text-anchor": "middle" }, yLabel);
  }

  add(tag, attributes, ...children) {
    this.svg.append(shape(tag, attributes, ...children));
  }

  horizontal(value, kind) {
    this.add("line", { class: kind, x1: this.left, x2: this.right, y1: this.y(value), y2: this.y(value) });
  }

  vertical(value, kind) {
    this.add("line", { class: kind, x1: this.x(value), x2: this.x(value), y1: this.top, y2: this.bottom });
  }

  band(low, high) {
    const height = this.y(low) - this.y(high);
    this.add("rect", { class: "band", x: this.left, width: this.right - this.left, y: this.y(high), height });
  }

  dash(x, y, kind) {
    this.add("line", { class: `trace ${kind}`, x1: this.x(x) - 6, x2: this.x(x) + 6, y1: this.y(y), y2: this.y(y) });
  }

  trace(points, kind) {
    this.add("polyline", { class: `trace ${kind}`, points: points.map(([x, y]) => [this.x(x), this.y(y)]).join(" ") });
  }

  dot(x, y, kind, hint, r = 3) {
    this.add("circle", { class: `dot ${kind}`, cx: this.x(x), cy: this.y(y), r }, shape("title", {}, hint));
  }
}

function legend(entries) {
  const keys = entries.map(([kind, text]) => [element("span", { class: `badge ${kind}` }, "● "), `${text}\u2003`]);
  return element("p", { class: "legend" }, ...keys);
}
