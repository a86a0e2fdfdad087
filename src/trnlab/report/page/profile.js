// One launch's profile at a time. A site is [the file's number, the line].

const siteKey = (site) => site.join(":");
const microseconds = (time) => time.toLocaleString("en", { maximumFractionDigits: 3 });
const joined = (nodes, separator) => nodes.flatMap((node, index) => (index ? [separator, node] : [node]));
const cell = (kind, ...children) => element("td", { class: kind }, ...children);
const shareBar = (share) => share > 0 && element("span", { class: "bar", style: `width: ${100 * share}%` });

// A long line wraps below its own indentation.
function sourceCell(text) {
  const code = text.trimStart();
  return element("td", { class: "source", style: `padding-left: ${text.length - code.length + 3}ch` }, code);
}

function table(heads, rows) {
  const head = element("tr", {}, heads.map(([text, kind = ""]) => element("th", { class: kind, scope: "col" }, text)));
  const node = element("table", {}, element("thead", {}, head), element("tbody"));
  for (const row of rows) node.lastChild.append(row);
  return node;
}

class LaunchView {
  constructor(launch, rows) {
    Object.assign(this, { launch, lines: new Map(), site: null, bars: [], axis: new TimeAxis(launch.span || 1) });
    this.timeline = new Timeline(this.axis, rows, {
      describe: (bar) => `${this.barText(bar)}\n${this.stackOf(bar).map(({ text }) => text).join(" > ")}`,
      clicked: (bar) => (bar ? this.choose(this.stackOf(bar).at(-1).site, bar) : this.choose(null)),
    });
    byId("timeline").replaceChildren(this.timeline.node);
    byId("levels").replaceChildren(...launch.memories.map((memory) => levelChart(this.axis, memory)));
    byId("advice").replaceChildren(...launch.advice.map((tip) => this.tip(tip)), element("p", { class: "quiet" }, launch.advice_note));
    byId("advice").parentNode.hidden = !launch.advice.length && !launch.advice_note;
    byId("source").replaceChildren(this.listing());
    byId("path").replaceChildren(this.path());
    byId("idle").replaceChildren(this.idle());
    byId("memory").replaceChildren(...launch.memories.map((memory) => this.memory(memory)));
    byId("previous").onclick = () => this.step(-1);
    byId("next").onclick = () => this.step(1);
    byId("whole").onclick = () => this.axis.show(0, this.axis.span);
    this.choose(null);
    if (launch.path.length) this.reveal(launch.path[0].link.site);
  }

  stackOf = (bar) => this.launch.labels[bar.label][1];

  barText({ row, start, end, label }) {
    return `${row.name}: ${this.launch.labels[label][0]} at ${microseconds(start)} µs for ${microseconds(end - start)} µs`;
  }

  link({ text, site }) {
    const button = element("button", { class: "link" }, text);
    button.onclick = () => {
      this.choose(site);
      byId("source").parentNode.scrollIntoView({ block: "nearest" });
    };
    return button;
  }

  links = (sites, separator) => joined(sites.map((site) => this.link(site)), separator);

  // Marks a line in the source, and on the timeline all that it issues or calls.
  choose(site, bar = null) {
    const key = site && siteKey(site);
    this.lines.get(this.site)?.removeAttribute("aria-current");
    this.lines.get(key)?.setAttribute("aria-current", "true");
    this.site = key;
    const isMarked = site && this.launch.labels.map(([, stack]) => stack.some((frame) => siteKey(frame.site) === key));
    this.timeline.mark(isMarked?.includes(true) ? isMarked : null, bar);
    this.bars = this.timeline.isMarked ? this.timeline.markedBars() : [];
    byId("previous").disabled = byId("next").disabled = !this.bars.length;
    if (site) this.reveal(site);
    const { start, end } = this.axis;
    if (this.bars.length && !this.bars.some((each) => each.end >= start && each.start <= end)) this.centre(this.bars[0], end - start);
    this.say(bar);
  }

  say(bar) {
    const count = this.bars.length.toLocaleString("en");
    const general = this.bars.length ? `This line has ${count} of the bars.` : this.site ? "This line has no bar." : "Click a line to find its bars.";
    byId("chosen").replaceChildren(...(bar ? [`${this.barText(bar)}, from `, ...this.links(this.stackOf(bar), " > ")] : [general]));
  }

  reveal(site) {
    const [line, pane] = [this.lines.get(siteKey(site)), byId("source")];
    if (!line) return;
    const offset = line.getBoundingClientRect().top - pane.getBoundingClientRect().top;
    if (offset < 50 || offset > pane.clientHeight - 30) pane.scrollTop += offset - pane.clientHeight / 3;
  }

  centre({ start, end }, length) {
    this.axis.show((start + end - length) / 2, (start + end + length) / 2);
  }

  // Zooms in on the next or previous bar of the chosen line.
  step(direction) {
    const { bars, timeline, axis } = this;
    const now = timeline.current;
    let index = bars.findIndex((bar) => bar.start >= (now?.start ?? axis.start) && (!now || now.row.engine === "path" || bar.row === now.row));
    if (now || direction < 0) index += direction;
    const bar = bars.at(index % bars.length);
    const duration = Math.max(bar.end - bar.start, 0.01);
    timeline.mark(timeline.isMarked, bar);
    this.centre(bar, Math.max(1.5 * duration, Math.min(axis.end - axis.start, 40 * duration)));
    this.say(bar);
  }

  tip({ gain, rule, message, link, callers, also }) {
    const from = callers.length > 0 && [", called from ", ...this.links(callers, " > ")];
    const further = also.length > 0 && [" The gain includes ", ...this.links(also, ", "), "."];
    const head = element("h3", {}, element("span", { class: "badge" }, `Gains ${gain}`), ` · ${rule} at `, this.link(link), from);
    return element("div", { class: "card improved" }, head, message, further);
  }

  listing() {
    const tips = groupBy(this.launch.advice.flatMap((tip) => [tip.link, ...tip.also].map(({ site }) => [site, tip])), ([site]) => siteKey(site));
    const rows = this.launch.source.flatMap(({ file, lines }) => [
      element("tr", {}, element("td", { class: "file", colspan: 4 }, data.files[file].name)),
      ...lines.map(([line, time, share, busy], index) => {
        const key = siteKey([file, line]);
        const advice = (tips.get(key) ?? []).map(([, tip]) => `${tip.rule}: ${tip.message}`).join("\n");
        const mark = advice && element("span", { class: "tip", title: advice }, "tip");
        const cells = [cell("gain", time, shareBar(share)), cell("line", busy), cell("line", mark, `${line}`), sourceCell(data.files[file].lines[line])];
        const row = element("tr", { class: index && lines[index - 1][0] < line - 1 ? "after-gap" : "" }, cells);
        if (busy || time) row.tabIndex = 0;
        row.onclick = () => this.choose(this.site === key ? null : [file, line]);
        row.onkeydown = (event) => event.key === "Enter" && row.click();
        this.lines.set(key, row);
        return row;
      }),
    ]);
    return table([["critical µs", "number"], ["busy µs", "number"], ["line", "number"], ["source; the figures of a call include its instructions"]], rows);
  }

  path() {
    const rows = this.launch.path.map(({ us, share, link, text, spent, calls }) => {
      const callers = calls.map(([time, stack]) => element("div", { class: "small quiet" }, `${time} µs called from `, this.links(stack, " > ")));
      const cells = [cell("gain", us, shareBar(share)), cell("", this.link(link)), cell("", element("code", {}, text), callers), cell("", spent)];
      return element("tr", {}, cells);
    });
    return table([["µs", "number"], ["line"], ["statement"], ["spent on"]], rows);
  }

  idle() {
    const rows = this.launch.engines.flatMap(({ name, busy, waits }) =>
      (waits.length ? waits : [["", 0, "", []]]).map(([time, share, cause, lines], index) => {
        const where = joined(lines.map(([text, link]) => element("span", {}, text, this.link(link))), "; ");
        const cells = [cell("", !index && name), cell("number", !index && busy), cell("gain", time, shareBar(share)), cell("", cause), cell("small", where)];
        return element("tr", { class: index ? "further" : "" }, cells);
      }),
    );
    return table([["engine"], ["busy", "number"], ["idle µs", "number"], ["waiting for"], ["µs by line"]], rows);
  }

  memory({ text, tiles }) {
    const rows = tiles.map(([link, name, ...figures]) => element("tr", {}, cell("", this.link(link)), cell("", name), figures.map((figure) => cell("number", figure))));
    const heads = [["allocated at"], ["tile"], ...["each", "needed at the peak", "buffered", "spills move"].map((head) => [head, "number"])];
    return element("div", {}, element("p", {}, text), table(heads, rows));
  }
}

const options = (names) => names.map((name, index) => element("option", { value: index }, name));
let shown, shownCase;

async function show() {
  const chosen = data.cases[byId("case").value];
  if (chosen !== shownCase) {
    if (shownCase) remember({ launch: 0 });
    byId("launch").replaceChildren(...options(chosen.launches.map(({ name }) => name)));
    byId("launch").hidden = chosen.launches.length < 2 && !chosen.launches[0]?.repeated;
    bindControl(byId("launch"), show);
    shownCase = chosen;
  }
  const launch = chosen.launches[byId("launch").value];
  const remark = chosen.remark && element("pre", { class: `card ${chosen.failed ? "failed" : "warning"}` }, chosen.remark);
  const several = !byId("launch").hidden && element("p", { class: "quiet" }, "All figures below are for one launch, of the kind that is chosen above.");
  const summary = [element("h1", {}, chosen.name), element("p", {}, chosen.latency.replace(/^e/, "E")), remark, several];
  const notes = chosen.caveats.map((caveat) => element("p", { class: "quiet small" }, `Note: ${caveat}`));
  byId("summary").replaceChildren(element("div", {}, summary, launch && element("p", {}, element("b", {}, launch.verdict)), notes));
  byId("profile").hidden = !launch;
  if (!launch) return;
  const rows = await unpackRows(launch);
  if (launch === shownCase.launches[byId("launch").value]) shown = new LaunchView(launch, rows);
}

byId("case").append(...options(data.cases.map(({ name }) => name)));
byId("case").hidden = data.cases.length < 2;
bindControl(byId("case"), show);
show();
