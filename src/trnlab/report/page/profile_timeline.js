// Charts on one time axis that can be zoomed. Only what is in view is drawn, with one bar a pixel at most.

const AXIS_LEFT = 112;

class TimeAxis {
  constructor(span) {
    Object.assign(this, { span, start: 0, end: span, charts: [] });
  }

  show(start, end) {
    const length = Math.min(end - start, this.span);
    this.start = Math.max(0, Math.min(start, this.span - length));
    this.end = this.start + length;
    this.charts.forEach((chart) => chart.follow());
  }
}

class ZoomChart extends Chart {
  constructor(axis, { title, xTitle, y, height }) {
    super({ title, x: { range: [0, axis.span], title: xTitle }, y, height, left: AXIS_LEFT, tools: "xpan,xwheel_zoom" });
    this.axis = axis;
    axis.charts.push(this);
  }

  extend(plot) {
    const { axis } = this;
    const range = (this.range = plot.x_range);
    plot.setv({ toolbar_location: null, styles: { outline: "none" } });
    plot.toolbar.active_scroll = plot.toolbar.tools.find((tool) => tool instanceof Bokeh.WheelZoomTool);
    plot.toolbar.active_scroll.maintain_focus = false;
    range.setv({ bounds: [0, axis.span], min_interval: Math.min(0.02, axis.span) });
    this.follow();
    range.change.connect(() => this.following || axis.show(range.start, range.end));
  }

  follow() {
    this.following = true;
    this.range?.setv({ start: this.axis.start, end: this.axis.end });
    this.following = false;
  }
}

// Each row gets `starts`, `ends` and `labels`, and `reach`: the latest end so far, by which bars are looked up.
async function unpackRows({ rows, bars }) {
  const numbers = new Float64Array(await unpack(bars).arrayBuffer());
  let position = 0;
  return rows.map((row) => {
    const [distances, durations, labels] = [0, 1, 2].map(() => numbers.subarray(position, (position += row.count)));
    let [elapsed, latest] = [0, 0];
    const starts = distances.map((distance) => (elapsed += distance) / 1000);
    const ends = starts.map((start, index) => start + durations[index] / 1000);
    return { ...row, starts, ends, labels, reach: ends.map((end) => (latest = Math.max(latest, end))) };
  });
}

function firstReaching({ reach }, time) {
  let [low, high] = [0, reach.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (reach[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Timeline extends ZoomChart {
  // `describe` gives a bar's text, and `clicked` gets the bar. A bar is { row, start, end, label }.
  constructor(axis, rows, { describe, clicked }) {
    const y = { range: [rows.length, 0], grid: false, ticks: () => rows.map((row, place) => [place + 0.5, row.name]) };
    const title = "Scroll to zoom, drag to move, and click a bar to find its line";
    super(axis, { title, xTitle: "estimated µs after the launch overhead", y, height: 34 + 22 * rows.length });
    Object.assign(this, { rows, isMarked: null, current: null });
    let pressed;
    this.canvas.addEventListener("pointerdown", (event) => (pressed = event.clientX), true);
    this.canvas.addEventListener("pointerup", (event) => Math.abs(event.clientX - pressed) < 4 && clicked(this.barAt(event)), true);
    this.canvas.addEventListener("pointermove", (event) => {
      const bar = this.barAt(event);
      this.canvas.title = bar ? describe(bar) : "";
    }, true);
  }

  extend(plot) {
    this.source = new Bokeh.ColumnDataSource({ data: this.boxesInView() });
    const fields = Object.fromEntries(Object.keys(this.source.data).map((field) => [field, { field }]));
    plot.quad({ source: this.source, ...fields });
    super.extend(plot);
  }

  follow() {
    super.follow();
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.source && (this.source.data = this.boxesInView()));
  }

  // `isMarked` has an entry for each label, or is null. `current` is the bar to outline.
  mark(isMarked, current) {
    Object.assign(this, { isMarked, current });
    this.follow();
  }

  get pixel() {
    return (this.axis.end - this.axis.start) / Math.max(1, this.canvas.clientWidth - AXIS_LEFT - 30);
  }

  // Bars narrower than two pixels are joined. The less of its time such a box is busy, the paler it is.
  boxesInView() {
    const { pixel, axis, isMarked, current } = this;
    const [boxes, paper] = [[], colour("paper")];
    this.rows.forEach((row, place) => {
      const tone = colour(row.engine === "path" ? "bad" : (ENGINE_TONES[row.engine] ?? "c7"));
      const open = [null, null];
      const close = (marked) => {
        if (!open[marked]) return;
        const { start, end, busy, count } = open[marked];
        const [right, isWide] = [Math.max(end, start + pixel), count === 1 && end - start > 4 * pixel];
        const alpha = marked ? Math.min(1, 0.35 + (0.65 * busy) / (right - start)) : 0.14;
        boxes.push([start, right, place + 0.88, place + 0.12, tone, alpha, paper, Number(isWide)]);
      };
      for (let index = firstReaching(row, axis.start); index < row.count && row.starts[index] <= axis.end; index++) {
        const start = row.starts[index], end = row.ends[index], marked = Number(!isMarked || isMarked[row.labels[index]]);
        const box = open[marked];
        if (box && end - box.start < 2 * pixel) {
          box.end = Math.max(box.end, end);
          box.busy += end - start;
          box.count++;
        } else {
          close(marked);
          open[marked] = { start, end, busy: end - start, count: 1 };
        }
      }
      [0, 1].forEach(close);
    });
    if (current) {
      const place = this.rows.indexOf(current.row);
      boxes.push([current.start, Math.max(current.end, current.start + pixel), place + 0.95, place + 0.05, paper, 0, colour("ink"), 1]);
    }
    return columnsOf(boxes, "left", "right", "bottom", "top", "fill_color", "fill_alpha", "line_color", "line_alpha");
  }

  // The bar under the pointer, or the nearest within three pixels.
  barAt({ clientX, clientY }) {
    if (!this.view) return null;
    const { x_scale, y_scale } = this.view.frame;
    const corner = this.view.el.getBoundingClientRect();
    const [time, row] = [x_scale.invert(clientX - corner.left), this.rows[Math.floor(y_scale.invert(clientY - corner.top))]];
    if (!row || time < this.axis.start || time > this.axis.end) return null;
    let [nearest, least] = [null, 3 * this.pixel];
    for (let index = firstReaching(row, time - least); index < row.count && row.starts[index] <= time + least; index++) {
      const distance = Math.max(0, row.starts[index] - time, time - row.ends[index]);
      if (distance <= least) [nearest, least] = [barOf(row, index), distance];
    }
    return nearest;
  }

  // The marked bars of the engines, in order of time.
  markedBars() {
    const bars = [];
    for (const row of this.rows.filter(({ engine }) => engine !== "path")) {
      row.labels.forEach((label, index) => this.isMarked[label] && bars.push(barOf(row, index)));
    }
    return bars.sort((a, b) => a.start - b.start);
  }
}

const barOf = (row, index) => ({ row, start: row.starts[index], end: row.ends[index], label: row.labels[index] });

function levelChart(axis, { space, capacity, needed, levels }) {
  const y = { range: [0, 1.08 * Math.max(capacity, needed)], format: "0,0" };
  const chart = new ZoomChart(axis, { title: `${space}, KiB per partition`, y, height: 96 });
  const steps = levels.flatMap(([time, level], index) => [[time, level], [levels[index + 1]?.[0] ?? axis.span, level]]);
  chart.line(steps, { tone: "c0", label: "live in the estimate's schedule" });
  chart.level(needed, { tone: "c1", dashed: true, label: "the most that the kernel needs" });
  chart.level(capacity, { tone: "quiet", dashed: true, label: "capacity" });
  return chart.node;
}
