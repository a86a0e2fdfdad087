// The plots of a whole sweep. None has two clocks on one axis.

const timed = data.cases.filter((item) => item.latency?.[0]);
const caseHint = (item, text = `${item.clock} ${item.latency[1]} µs`) => `${clip(item.id, 200)}, LNC ${item.lnc}\n${text}`;

function showPlots(id, ...nodes) {
  byId(id).hidden = false;
  byId(id).querySelector(".plots").replaceChildren(...nodes);
}

function dotsByLnc(chart, items, point, hint) {
  for (const [lnc, some] of groupBy(items, (item) => item.lnc)) {
    chart.dots(some.map(point), { tone: lncTone(lnc), label: `LNC ${lnc}`, hints: some.map((item) => hint(item)) });
  }
}

// Estimate against measurement

function againstChart([clock, items]) {
  const [measured, estimated] = ["measured", "estimated"].map((name) => (item) => item.against[name][0]);
  const times = [...items.map(measured), ...items.map(estimated)];
  const x = logAxis(times, { title: `measured: ${clock}, µs` });
  const chart = new Chart({ title: "estimated latency, µs", x, y: logAxis(times), height: 320 });
  chart.line(x.range.map((time) => [time, time]), { tone: "quiet", dashed: true, label: "estimate equals measurement" });
  const hint = ({ against }) => `estimated ${against.estimated[1]} µs (${against.error[1]})\n${clock} ${against.measured[1]} µs`;
  dotsByLnc(chart, items, (item) => [measured(item), estimated(item)], (item) => caseHint(item, hint(item)));
  const errors = items.map((item) => item.against.error).sort((a, b) => Math.abs(a[0]) - Math.abs(b[0]));
  const close = errors.filter(([percent]) => Math.abs(percent) <= 10).length;
  const note = `${close} of ${errors.length} estimates lie within 10% of the measurement. The furthest is ${errors.at(-1)[1]}.`;
  chart.node.append(element("p", { class: "small" }, note));
  return chart.node;
}

function drawAgainst() {
  const groups = groupBy(data.cases.filter((item) => item.against), (item) => item.against.clock);
  if (groups.size) showPlots("against", ...[...groups].map(againstChart));
}

// Latency against size, for one sweep function and one clock at a time

const families = groupBy(timed, (item) => item.id.split("[")[0] + (clocks.length > 1 ? ` (${item.clock})` : ""));
const BYTES = "HBM bytes";
const option = (text) => element("option", { value: text }, clip(text, 60));

function sizeOf(item, axis) {
  const size = axis === BYTES ? item.bytes : item.params?.find(([name]) => name === axis)?.[1];
  return typeof size === "number" && size;
}

function sizeAxes(items) {
  const names = distinct([...items.flatMap((item) => (item.params ?? []).map(([name]) => name)), BYTES]);
  const spreads = new Map(names.map((axis) => [axis, distinct(items.map((item) => sizeOf(item, axis)).filter(Boolean)).length]));
  const rank = (axis) => (axis === BYTES ? 1.5 : spreads.get(axis));
  return names.filter((axis) => spreads.get(axis) > 1).sort((a, b) => rank(b) - rank(a));
}

// The cases of a line differ only in the size. It is named by what sets it apart from the other lines.
function sizeLines(items, axis) {
  const settings = (item) => (item.params ?? []).filter(([name]) => name !== axis).map(([name, size, text]) => `${name}=${text ?? size}`);
  const counts = groupBy(items.flatMap(settings), (text) => text);
  return groupBy(items, (item) => settings(item).filter((text) => counts.get(text).length < items.length).join(", "));
}

function drawSizes() {
  const size = (item) => sizeOf(item, view.axis);
  const items = families.get(view.family).filter(size).sort((a, b) => size(a) - size(b));
  const point = (item) => [size(item), item.latency[0]];
  const x = logAxis(items.map(size), { title: clip(view.axis, 60) });
  const chart = new Chart({ title: `${items[0].clock}, µs`, x, y: logAxis(items.map((item) => item.latency[0])), height: 300 });
  const lines = [...sizeLines(items, view.axis)];
  if (lines.length > SERIES.length || lines.every(([, some]) => distinct(some.map(size)).length < 2)) {
    dotsByLnc(chart, items, point, caseHint);
  } else {
    lines.forEach(([name, all], index) => {
      for (const [lnc, some] of groupBy(all, (item) => item.lnc)) {
        const tone = lines.length > 1 ? SERIES[index] : lncTone(lnc);
        const label = [clip(name, 80), `LNC ${lnc}`].filter(Boolean).join(", ");
        chart.line(some.map(point), { tone, dashed: lnc > 1, label });
        chart.dots(some.map(point), { tone, shape: lnc > 1 ? "ring" : "dot", hints: some.map((item) => caseHint(item)) });
      }
    });
  }
  showPlots("sizes", chart.node);
}

function setUpSizes() {
  const names = [...families.keys()].filter((name) => sizeAxes(families.get(name)).length);
  if (!names.length) return;
  const chooseFamily = () => {
    byId("axis").replaceChildren(...sizeAxes(families.get(view.family)).map(option));
    bindControl(byId("axis"), drawSizes);
    drawSizes();
  };
  byId("family").append(...names.sort((a, b) => families.get(b).length - families.get(a).length).map(option));
  bindControl(byId("family"), chooseFamily);
  chooseFamily();
}

// The roofline

function rooflineChart([clock, items]) {
  const intensity = (item) => item.flops / item.bytes;
  const rate = (item, microseconds) => item.flops / microseconds / 1e6;
  const ridge = (roof) => roof.flops / roof.bytes;
  const ridges = data.roofs.flatMap((roof) => [ridge(roof) / 4, ridge(roof) * 4]);
  const x = logAxis([...items.map(intensity), ...ridges], { title: "FLOPs per HBM byte" });
  const outline = (roof) => [x.range[0], ridge(roof), x.range[1]].map((at) => [at, Math.min(roof.flops, at * roof.bytes) / 1e6]);
  const rates = items.flatMap((item) => [rate(item, item.latency[0]), rate(item, item.bound)]);
  const y = logAxis([...rates, ...data.roofs.flatMap(outline).map(([, height]) => height)]);
  const chart = new Chart({ title: `TFLOP/s, from ${clock}`, x, y, height: 340 });
  for (const roof of data.roofs) {
    chart.line(outline(roof), { tone: lncTone(roof.lnc), label: `peak of HBM and bfloat16 matmuls, ${roof.chip} at LNC ${roof.lnc}` });
  }
  const bounds = items.map((item) => [intensity(item), rate(item, item.bound)]);
  chart.dots(bounds, { tone: "quiet", shape: "dash", size: 9, label: "a case's bound in its own types" });
  const hint = (item) => `${caseHint(item)}\n${Math.round((100 * item.bound) / item.latency[0])}% of its bound`;
  dotsByLnc(chart, items, (item) => [intensity(item), rate(item, item.latency[0])], hint);
  return chart.node;
}

function drawRoofline() {
  const groups = groupBy(timed.filter((item) => item.flops && item.bytes && item.bound), (item) => item.clock);
  if (groups.size) showPlots("roofline", ...[...groups].map(rooflineChart));
}
