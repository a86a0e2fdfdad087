// Plots, drawn by BokehJS. Titles and legends are HTML around the canvas: they wrap on a narrow screen, and no name
// reaches Bokeh's labels, which would read some as mathematics.

const SERIES = ["c0", "c1", "c2", "c3", "c4", "c5", "c6", "c7"];
const lncTone = (lnc) => SERIES[(lnc - 1) % SERIES.length];
const FONT = { size: 12, family: "system-ui, sans-serif" };
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// From gzip in base64, to a Response.
function unpack(text) {
  const packed = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function loadBokeh() {
  const source = await unpack(byId("library").textContent).text();
  const { log } = console;
  console.log = () => {}; // Bokeh announces each change of its log level
  document.head.appendChild(element("script", {}, source)).remove();
  Bokeh.set_log_level("warn");
  console.log = log;
}

// Draws one chart at a time, the nearest to the window first, so that the page answers while the rest are drawn.
const painter = {
  charts: new Map(),
  waiting: new Set(),
  busy: false,
  sizes: new ResizeObserver((entries) => entries.forEach(({ target }) => painter.resized(painter.charts.get(target)))),

  add(chart) {
    this.charts.set(chart.canvas, chart);
    this.sizes.observe(chart.canvas);
  },

  // A chart has no width while it is folded away, or once it has left the page.
  resized(chart) {
    if (!chart.canvas.isConnected) {
      this.sizes.unobserve(chart.canvas);
      this.charts.delete(chart.canvas);
      chart.view?.remove();
    } else if (chart.canvas.clientWidth !== chart.width) this.request(chart);
  },

  async request(chart) {
    this.waiting.add(chart);
    if (this.busy) return;
    this.busy = true;
    const distance = ({ canvas }) => Math.abs(canvas.getBoundingClientRect().top - innerHeight / 3);
    while (this.waiting.size) {
      await new Promise((resume) => setTimeout(resume));
      await (this.library ??= loadBokeh());
      const next = [...this.waiting].reduce((a, b) => (distance(a) <= distance(b) ? a : b));
      this.waiting.delete(next);
      if (next.canvas.clientWidth) await next.paint().catch(reportError);
    }
    this.busy = false;
  },
};
matchMedia("screen and (prefers-color-scheme: dark)").onchange = () => painter.charts.forEach((chart) => painter.request(chart));

// An axis has `range` and may have `log`, `title`, and `ticks`: a function from its length in pixels to a list of
// [value, text]. Marks are added by the methods below; `label` puts one in the legend, and `hints` show on hovering.
// `tools` names Bokeh's, such as "xwheel_zoom,xpan,reset".
class Chart {
  constructor({ title, x, y, height, left = 52, tools = "" }) {
    Object.assign(this, { x, y, height, left, tools, marks: [], labels: new Set() });
    this.canvas = element("div", { class: "canvas", role: "img", "aria-label": title, style: `height: ${height}px` });
    this.legend = element("ul", { class: "legend" });
    const xTitle = x.title && element("div", { class: "x-title" }, x.title);
    this.node = element("figure", { class: "chart" }, element("figcaption", {}, title), this.canvas, xTitle, this.legend);
    this.node.chart = this;
    painter.add(this);
  }

  line(points, { tone, dashed = false, alpha = 1, label }) {
    const style = { line_width: 1.5, line_dash: dashed ? "dashed" : "solid", line_alpha: alpha };
    return this.add("line", coordinates(points), style, { tone, label, key: dashed ? "dashed" : "solid" });
  }

  level(y, options) {
    return this.line(this.x.range.map((x) => [x, y]), options);
  }

  dots(points, { tone, size = 6, shape = "dot", label, hints }) {
    const style = { size, marker: shape === "dash" ? "dash" : "circle", fill_alpha: shape === "ring" ? 0 : 0.9, line_width: 1.5 };
    return this.add("scatter", coordinates(points), style, { tone, label, hints, key: shape });
  }

  // Each is [left, right, bottom, top, alpha].
  boxes(boxes, { tone, label, hints }) {
    const columns = columnsOf(boxes, "left", "right", "bottom", "top", "fill_alpha");
    return this.add("quad", columns, { line_alpha: 0 }, { tone, label, hints, key: "band" });
  }

  add(glyph, columns, style, { tone, label, hints, key }) {
    if (!Object.values(columns)[0].length) return this;
    this.marks.push({ glyph, columns, style, tone, label, hints });
    if (label && !this.labels.has(label)) {
      this.labels.add(label);
      this.legend.append(element("li", {}, element("span", { class: `key ${key}`, style: `color: var(--${tone})` }), label));
    }
    return this;
  }

  // For a subclass, to add to the plot before it is shown.
  extend() {}

  async paint() {
    const { x, y, height, left } = this;
    const width = (this.width = this.canvas.clientWidth);
    const plot = Bokeh.Plotting.figure({
      width, height, tools: this.tools, toolbar_location: this.tools ? "above" : null,
      x_range: x.range, x_axis_type: x.log ? "log" : "linear", y_range: y.range, y_axis_type: y.log ? "log" : "linear",
      min_border_left: left, min_border_right: 30, min_border_top: 8, min_border_bottom: 0,
      background_fill_color: null, border_fill_color: null, outline_line_color: colour("rule"),
    });
    styleAxis(plot.xaxes[0], x, width - left - 30, 90);
    styleAxis(plot.yaxes[0], y, height, 45);
    for (const [grid, axis, { grid: wanted = true }] of [[plot.xgrids[0], plot.xaxes[0], x], [plot.ygrids[0], plot.yaxes[0], y]]) {
      grid.setv({ ticker: axis.ticker, grid_line_color: wanted ? colour("grid") : null });
    }
    const hinted = [];
    for (const { glyph, columns, style, tone, hints } of this.marks) {
      const source = new Bokeh.ColumnDataSource({ data: hints ? { ...columns, hint: hints } : columns });
      const fields = Object.fromEntries(Object.keys(columns).map((field) => [field, { field }]));
      const renderer = plot[glyph]({ source, color: colour(tone), ...fields, ...style });
      if (hints) hinted.push(renderer);
    }
    const tooltips = '<div style="max-width: 260px; color: #1c2430; white-space: pre-wrap; overflow-wrap: anywhere">@hint</div>';
    if (hinted.length) plot.add_tools(new Bokeh.HoverTool({ renderers: hinted, tooltips, limit: 4, attachment: "vertical" }));
    this.extend(plot);
    this.view?.remove();
    this.view = await Bokeh.Plotting.show(plot, this.canvas);
    await this.view.ready;
    this.node.dataset.drawn = colour("paper");
  }
}

const columnsOf = (rows, ...names) => Object.fromEntries(names.map((name, index) => [name, rows.map((row) => row[index])]));
const coordinates = (points) => columnsOf(points, "x", "y");

function styleAxis(axis, { range, log, ticks, format }, pixels, spacing) {
  axis.setv({
    axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null, major_tick_out: 0,
    major_label_text_color: colour("quiet"), major_label_text_font: FONT.family, major_label_text_font_size: `${FONT.size}px`,
    major_label_policy: new Bokeh.NoOverlap(),
  });
  if (ticks) {
    const fixed = ticks(pixels);
    axis.setv({ ticker: new Bokeh.FixedTicker({ ticks: fixed.map(([value]) => value) }), major_label_overrides: new Map(fixed) });
    return;
  }
  const size = Math.max(...range.map(Math.abs));
  const plain = size < 1e7 && (log ? range[0] > 1e-4 : size > 1e-2);
  axis.ticker.desired_num_ticks = Math.max(3, Math.floor(pixels / spacing));
  if (plain) axis.formatter = new Bokeh.NumeralTickFormatter({ format: format ?? "0,0.[0000]" });
}

function linearAxis(values, rest = {}) {
  const [least, most] = extent(values);
  const pad = (most - least || Math.abs(most) || 1) * 0.12;
  return { range: [least < 0 ? least - pad : Math.max(0, least - pad), most + pad], ...rest };
}

function logAxis(values, rest = {}) {
  const [least, most] = extent(values);
  return { range: [least / 1.4, most * 1.4], log: true, ...rest };
}

// One position for each name. As many are written as fit, and first those in `important`.
function namedAxis(names, important = []) {
  const ticks = (pixels) => {
    const gap = (80 * names.length) / pixels;
    const chosen = [];
    for (const index of [...important, ...[...names.keys()].reverse()]) {
      if (chosen.every((other) => Math.abs(other - index) >= gap)) chosen.push(index);
    }
    return chosen.sort((a, b) => a - b).map((index) => [index, names[index]]);
  };
  return { range: [-0.5, names.length - 0.5], ticks };
}
