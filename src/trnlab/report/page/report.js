
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const lncs = [...new Set(data.cases.map((item) => item.lnc))].sort();
const clocks = [...new Set(data.cases.map((item) => item.clock).filter(Boolean))];
const lncLegend = () => legend(lncs.map((lnc) => [`lnc${lnc}`, `LNC ${lnc}`]));
const hint = (item) => `${item.id}, LNC ${item.lnc}: ${item.clock} ${figure(item.latency)} µs`;

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

// Histories

function historyPlot({ plot: history, label, outcome }) {
  const { values, baseline, noise, limit, unit } = history;
  const last = values.length - 1;
  const sweep = (index) => data.sweeps[history.sweeps[index]];
  const name = (index) => (index === last ? "this run" : sweep(index).commit || sweep(index).run.slice(0, 8));
  const every = Math.ceil(values.length / 6);
  const ticks = values.map((_, index) => [index, name(index)]).filter(([index]) => (last - index) % every === 0);
  const above = (percent) => baseline * (1 + percent / 100);
  const xAxis = { ticks, place: (index) => (index + 0.5) / values.length };
  const yAxis = linearAxis([...values, above(limit), above(-noise)]);
  const plot = new Plot(xAxis, yAxis, { yLabel: unit ? `${label}, ${unit}` : label, height: 200 });

  if (noise) plot.band(Math.max(0, above(-noise)), above(noise));
  plot.horizontal(baseline, "level");
  if (limit !== null) plot.horizontal(above(limit), "limit");
  plot.trace(values.map((value, index) => [index, value]), "history faint");
  values.slice(0, last).forEach((value, index) => {
    const { run, time } = sweep(index);
    const kind = history.flagged.includes(index) ? "regressed" : history.compared.includes(index) ? "history" : "history faint";
    plot.dot(index, value, kind, `${figure(value)} ${unit} at ${name(index)}, ${new Date(time * 1000).toLocaleString()}, run ${run}`);
  });
  plot.dot(last, values[last], outcome, `${figure(values[last])} ${unit} in this run`, 5);

  const keys = ["Grey: baseline", noise && `band: noise ±${figure(noise, 2)}%`, limit !== null && `dashed: limit +${figure(limit, 3)}%`];
  keys.push("solid blue: runs compared with");
  return element("div", {}, plot.svg, element("p", { class: "legend" }, keys.filter(Boolean).join("; ")));
}

for (const place of document.querySelectorAll("[data-history]")) {
  const item = data.cases[place.dataset.history];
  place.append(...item.verdicts.filter((verdict) => verdict.plot && verdict.outcome === item.outcome).map(historyPlot));
}

// The table: a row per case, with its LNCs side by side, drawn a page at a time.

const PAGE = 100;
const rows = [...groupBy(data.cases, (item) => item.id).values()];
const cell = (kind, ...children) => element("td", { class: kind }, ...children);
let matching = [];
let drawn = 0;

function lncCells(item) {
  if (!item) return [element("td", { class: "group", colspan: 4 })];
  const time = item.latency && `${figure(item.latency)}${clocks.length > 1 ? ` (${item.clock})` : ""}`;
  return [
    cell("group", element("span", { class: `badge ${item.outcome}` }, item.outcome.replace("-", " "))),
    cell("number", time),
    cell("number", item.change),
    cell("number", item.error !== undefined && figure(item.error, 2)),
  ];
}

function detail(item) {
  const verdicts = item.verdicts ?? [];
  const notes = verdicts.filter((verdict) => verdict.outcome !== "regressed").map((verdict) => verdict.message);
  const lines = (item.lines ?? []).map(([where, op, count, time]) => `${where} ${op} × ${count}: ${figure(time)} µs`);
  const kernels = (item.kernels ?? []).map(([name, launches, time]) => `${name} × ${launches}: ${figure(time)} µs`);
  const text = [item.message, ...new Set(notes), ...(item.findings ?? [])];
  if (item.bottleneck) text.push(`bottleneck: ${item.bottleneck}`);
  return element(
    "div",
    {},
    element("h3", {}, `LNC ${item.lnc}`),
    element("pre", {}, text.filter(Boolean).join("\n")),
    verdicts.filter((verdict) => verdict.plot).map(historyPlot),
    kernels.length && element("pre", { class: "quiet" }, [`By kernel, ${item.clock}:`, ...kernels].join("\n")),
    lines.length && element("pre", { class: "quiet" }, ["Busiest lines, estimated:", ...lines].join("\n")),
  );
}

function tableRow(items) {
  const at = lncs.map((lnc) => items.find((item) => item.lnc === lnc));
  const ratio = at[0]?.clock === at[1]?.clock && at[0]?.latency / at[1]?.latency;
  const row = element(
    "tr",
    { class: "case", tabindex: 0, "aria-expanded": false },
    cell("", element("code", { class: "name" }, items[0].id)),
    at.flatMap(lncCells),
    lncs.length > 1 && cell("number group", ratio && `${ratio.toFixed(2)}×`),
  );
  row.onclick = () => {
    const open = row.getAttribute("aria-expanded") === "true";
    row.setAttribute("aria-expanded", !open);
    if (open) return row.nextSibling.remove();
    const details = element("div", { class: "columns" }, at.filter(Boolean).map(detail));
    row.after(element("tr", { class: "detail" }, element("td", { colspan: 2 + 4 * lncs.length }, details)));
  };
  row.onkeydown = (event) => event.key === "Enter" && row.click();
  return row;
}

function drawMore() {
  byId("table").tBodies[0].append(...matching.slice(drawn, drawn + PAGE).map(tableRow));
  drawn = Math.min(drawn + PAGE, matching.length);
  byId("more").hidden = drawn === matching.length;
  byId("shown").textContent = `Showing ${drawn} of ${matching.length}. Click a row for its history.`;
}

function filterTable() {
  const [text, outcome] = [byId("search").value.toLowerCase(), byId("outcome").value];
  const wanted = (item) => item.id.toLowerCase().includes(text) && (!outcome || item.outcome === outcome);
  matching = rows.filter((items) => items.some(wanted));
  drawn = 0;
  byId("table").tBodies[0].replaceChildren();
  drawMore();
}

function setUpTable() {
  const head = (kind, text) => element("th", { class: kind }, text);
  const time = `${clocks.length === 1 ? clocks[0] : "latency"}, µs`;
  const columns = (lnc) => [head("group", `LNC ${lnc}`), ...[time, "change", "largest error"].map((text) => head("number", text))];
  const speedUp = lncs.length > 1 && head("number group", `LNC ${lncs[1]} speed-up`);
  byId("table").tHead.append(element("tr", {}, head("", "Case"), lncs.flatMap(columns), speedUp));
  byId("search").oninput = byId("outcome").onchange = filterTable;
  byId("more").onclick = drawMore;
  for (const button of document.querySelectorAll("[data-show]")) {
    button.onclick = () => {
      [byId("search").value, byId("outcome").value] = ["", button.dataset.show];
      filterTable();
      byId("cases").scrollIntoView();
    };
  }
  filterTable();
}

// Latency against size, for one sweep function and one clock at a time.

const timed = data.cases.filter((item) => item.latency);
const families = groupBy(timed, (item) => item.id.split("[")[0] + (clocks.length > 1 ? ` (${item.clock})` : ""));
const BYTES = "HBM bytes";
const sizeOf = (item, axis) => (axis === BYTES ? item.bytes : item.params?.[axis]);
const option = (text) => element("option", { value: text }, text.slice(0, 60));

function sizeAxes(items) {
  const names = new Set([...items.flatMap((item) => Object.keys(item.params ?? {})), BYTES]);
  const spread = (axis) => new Set(items.map((item) => sizeOf(item, axis)).filter((size) => size > 0 && Number.isFinite(size))).size;
  const rank = (axis) => (axis === BYTES ? 1.5 : spread(axis));
  return [...names].filter(spread).sort((a, b) => rank(b) - rank(a));
}

function drawSizes() {
  const axis = byId("axis").value;
  const size = (item) => sizeOf(item, axis);
  const items = families.get(byId("family").value).filter((item) => size(item) > 0).sort((a, b) => size(a) - size(b));
  const labels = { xLabel: axis.slice(0, 60), yLabel: `${items[0].clock}, µs`, height: 340 };
  const plot = new Plot(logAxis(items.map(size)), logAxis(items.map((item) => item.latency)), labels);
  const others = (item) => JSON.stringify([item.lnc, { ...item.params, [axis]: 0 }]);
  for (const line of groupBy(items, others).values()) {
    plot.trace(line.map((item) => [size(item), item.latency]), `lnc${line[0].lnc} faint`);
  }
  for (const item of items) plot.dot(size(item), item.latency, `lnc${item.lnc}`, hint(item));
  byId("sizes").querySelector(".plot").replaceChildren(plot.svg, lncLegend());
}

function setUpSizes() {
  const names = [...families.keys()].filter((name) => sizeAxes(families.get(name)).length);
  if (!names.length) return;
  names.sort((a, b) => families.get(b).length - families.get(a).length);
  byId("sizes").hidden = false;
  byId("family").append(...names.map(option));
  byId("axis").onchange = drawSizes;
  byId("family").onchange = () => {
    byId("axis").replaceChildren(...sizeAxes(families.get(byId("family").value)).map(option));
    drawSizes();
  };
  byId("family").onchange();
}

// The roofline

function drawRoofline() {
  const items = timed.filter((item) => item.flops && item.bytes && item.bound);
  if (!items.length) return;
  const intensity = (item) => item.flops / item.bytes;
  const rate = (item, microseconds) => item.flops / microseconds / 1e6;
  const rates = items.flatMap((item) => [rate(item, item.latency), rate(item, item.bound)]);
  const ridge = (roof) => roof.flops / roof.bytes;
  const [low, high] = extent([...items.map(intensity), ...data.roofs.flatMap((roof) => [ridge(roof) / 4, ridge(roof) * 4])]);
  const outline = (roof) => [low, ridge(roof), high].map((x) => [x, Math.min(roof.flops, x * roof.bytes) / 1e6]);
  const heights = data.roofs.flatMap(outline).map(([, y]) => y);
  const used = [...new Set(items.map((item) => item.clock))].join(" or ");
  const labels = { xLabel: "FLOPs per HBM byte", yLabel: `TFLOP/s, from ${used}`, height: 340 };
  const plot = new Plot(logAxis([low, high]), logAxis([...rates, ...heights]), labels);
  for (const roof of data.roofs) plot.trace(outline(roof), `roof lnc${roof.lnc}`);
  for (const item of items) {
    plot.dash(intensity(item), rate(item, item.bound), `lnc${item.lnc} faint`);
    const share = `${figure((100 * item.bound) / item.latency, 2)}% of its bound`;
    plot.dot(intensity(item), rate(item, item.latency), `lnc${item.lnc}`, `${hint(item)}, ${share}`);
  }
  byId("roofline").querySelector(".plot").replaceChildren(plot.svg, lncLegend());
}

setUpTable();
setUpSizes();
drawRoofline();
