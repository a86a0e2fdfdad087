// The table of a sweep: a row per case, with its LNCs side by side.

const lncs = distinct(data.cases.map((item) => item.lnc)).sort();
const clocks = distinct(data.cases.map((item) => item.clock).filter(Boolean));
const outcomes = new Map(data.outcomes.map(([name, words], rank) => [name, { words, rank }]));

function lncColumns(lnc) {
  const at = (items) => items.find((item) => item.lnc === lnc);
  const figure = (head, name, suffix = () => "") => ({
    head,
    kind: "number",
    cell: (items) => at(items)?.[name] && [at(items)[name][1], suffix(at(items))],
    key: (items) => at(items)?.[name]?.[0],
  });
  const status = {
    head: `LNC ${lnc}`,
    kind: "group",
    rising: true,
    cell: (items) => at(items) && statusOf(at(items)),
    key: (items) => outcomes.get(at(items)?.outcome)?.rank,
  };
  const clock = (item) => clocks.length > 1 && element("div", { class: "quiet small" }, item.clock);
  const range = (item) => item.range && element("div", { class: "quiet small" }, item.range);
  const standing = (item) => item.standing && element("div", { class: `small ${item.standing === "within" ? "quiet" : "badge warning"}` }, item.standing);
  return [
    status,
    figure(`${clocks.length === 1 ? clocks[0] : "latency"}, µs`, "latency", (item) => [clock(item), range(item)]),
    data.cases.some((item) => item.budget) && figure("budget, µs", "budget", standing),
    figure("change", "change"),
    figure("largest error", "error"),
  ].filter(Boolean);
}

function statusOf({ outcome, warnings }) {
  const warned = warnings && element("div", { class: "badge warning small" }, `${warnings} warning${warnings > 1 ? "s" : ""}`);
  return [element("span", { class: `badge ${outcome}` }, outcomes.get(outcome).words), warned];
}

function speedUp(items) {
  const [one, two] = lncs.map((lnc) => items.find((item) => item.lnc === lnc));
  return one?.latency && one.clock === two?.clock ? one.latency[0] / two.latency[0] : null;
}

function figures(title, rows) {
  const cells = (row) => row.map((text, index) => element("td", { class: index ? "number" : "" }, text));
  return rows?.length && [element("h4", {}, title), element("table", { class: "figures" }, rows.map((row) => element("tr", {}, cells(row))))];
}

const timesOf = (rows) => rows?.map(([name, count, time]) => [name, `× ${count}`, `${time} µs`]);

function caseDetail(item) {
  return element(
    "div",
    {},
    element("h3", {}, `LNC ${item.lnc}`),
    (item.notes ?? []).map((index) => element("pre", {}, data.texts[index])),
    (item.histories ?? []).map(historyChart),
    figures("Figures", item.facts),
    figures(`By kernel, ${item.clock}`, timesOf(item.kernels)),
    figures("Busiest lines, measured on the device", timesOf(item.measured)),
    figures("Busiest lines, estimated", timesOf(item.lines)),
  );
}

function setUpCases() {
  const name = { head: "Case", rising: true, cell: ([{ id }]) => caseName(id), key: ([{ id }]) => id };
  const ratio = {
    head: `LNC ${lncs[1]} speed-up`,
    kind: "number group",
    cell: (items) => speedUp(items) && `${speedUp(items).toFixed(2)}×`,
    key: speedUp,
  };
  const table = new Table(byId("cases"), {
    id: "table",
    rows: [...groupBy(data.cases, (item) => item.row).values()].map((items) => items.sort((a, b) => a.lnc - b.lnc)),
    columns: [name, ...lncs.flatMap(lncColumns), ...(lncs.length > 1 ? [ratio] : [])],
    cells: lncColumns(1).length,
    detail: (items) => element("div", { class: "columns" }, items.map(caseDetail)),
  });
  const filter = () => {
    const [text, outcome] = [view.search.toLowerCase(), view.outcome];
    const fits = (item) => !outcome || item.outcome === outcome || (outcome === "warnings" && item.warnings);
    table.filter((items) => items[0].id.toLowerCase().includes(text) && items.some(fits));
  };
  const [setSearch, setOutcome] = ["search", "outcome"].map((id) => bindControl(byId(id), filter));
  for (const button of document.querySelectorAll("[data-show]")) {
    button.onclick = () => {
      setSearch("");
      setOutcome(button.dataset.show);
      filter();
      byId("cases").scrollIntoView();
    };
  }
  filter();
}
