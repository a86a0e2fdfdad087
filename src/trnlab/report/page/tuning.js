// For each search: the estimate against each argument, the course of the search, and the table of trials.

const KINDS = {
  slower: { tone: "c0", label: "slower" },
  close: { tone: "c1", label: "too close to tell from the best" },
  out: { tone: "bad", shape: "ring", label: "out on the device" },
  best: { tone: "good", size: 12, label: "best" },
};

function trialHint(search, { name, estimate, measured }) {
  return `${clip(name, 200)}\nestimated ${estimate[1]} µs${measured ? `\n${search.clock} ${measured[1]} µs` : ""}`;
}

function timeAxis(times) {
  const [least, most] = extent(times);
  return most > 8 * least ? logAxis(times) : linearAxis(times);
}

function trialChart(search, trials, { title = "estimated latency, µs", x, across, up = (trial) => trial.estimate[0] }) {
  const chart = new Chart({ title, x, y: timeAxis(trials.map(up)), height: 230 });
  for (const [kind, style] of Object.entries(KINDS)) {
    const some = trials.filter((trial) => trial.kind === kind);
    chart.dots(some.map((trial) => [across(trial), up(trial)]), { ...style, hints: some.map((trial) => trialHint(search, trial)) });
  }
  return chart;
}

function argumentChart(search, timed, place) {
  const { name, code } = search.axes[place];
  const labels = code.map((text) => clip(text.replace(/^(nl|nisa|np)\.(\w+\.)?/, ""), 14));
  const named = namedAxis(labels);
  const fit = (pixels) => labels.every((text) => (8 * text.length + 8) * labels.length <= pixels);
  const x = { ...named, ticks: (pixels) => (fit(pixels) ? [...labels.entries()] : named.ticks(pixels)), title: clip(name, 60) };
  const across = (trial) => trial.point[place];
  const chart = trialChart(search, timed, { x, across });
  const least = [...groupBy(timed, across)].map(([at, some]) => [at, extent(some.map((trial) => trial.estimate[0]))[0]]);
  return chart.line(least.sort((a, b) => a[0] - b[0]), { tone: "quiet", alpha: 0.6, label: "fastest with this value" });
}

function courseChart(search, timed) {
  const x = { range: [0, search.trials.length + 1], title: "trial" };
  let least = Infinity;
  const steps = timed.map((trial) => [trial.number, (least = Math.min(least, trial.estimate[0]))]);
  return trialChart(search, timed, { x, across: (trial) => trial.number }).line(steps, { tone: "quiet", label: "fastest so far" });
}

function measuredChart(search, measured) {
  const across = (trial) => trial.estimate[0];
  const x = linearAxis(measured.map(across), { title: "estimated latency, µs" });
  return trialChart(search, measured, { title: `measured: ${search.clock}, µs`, x, across, up: (trial) => trial.measured[0] });
}

function trialTable(search, place, id) {
  const time = (head, field) => ({ head, kind: "number", rising: true, cell: (row) => row[field]?.[1], key: (row) => row[field]?.[0] });
  const status = (row) => element("span", { class: `badge ${row.status}` }, row.kind === "best" ? "best" : row.status);
  const columns = [
    { head: "Settings", rising: true, cell: (row) => element("code", {}, clip(row.name, 300)), key: (row) => row.name },
    { head: "Status", rising: true, cell: status, key: (row) => row.status },
    search.clock && time(`Measured µs (${search.clock})`, "measured"),
    time("Estimated µs", "estimate"),
    search.trials.some((row) => row.reason) && {
      head: "Why it is out", rising: true, key: (row) => row.reason || null,
      cell: (row) => element("span", { class: "small", style: "white-space: normal" }, row.reason),
    },
  ].filter(Boolean);
  const detail = (row) => element("div", {}, element("pre", { class: "command" }, row.code), row.message && element("pre", {}, row.message));
  const rows = [...search.trials].sort((a, b) => compareKeys(a.rank, b.rank, 1));
  new Table(place, { id, rows, columns, cells: 3, detail, page: 15 }).draw();
}

data.searches.forEach((search, index) => {
  const section = byId(`search-${index}`);
  search.trials.forEach((trial, at) => (trial.number = at + 1));
  const timed = search.trials.filter((trial) => trial.estimate);
  const measured = timed.filter((trial) => trial.measured);
  const varied = [...search.axes.keys()].filter((place) => search.axes[place].code.length > 1 || search.axes.length === 1);
  const charts = timed.length ? varied.map((place) => argumentChart(search, timed, place)) : [];
  if (timed.length && search.sampled) charts.push(courseChart(search, timed));
  if (measured.length) charts.unshift(measuredChart(search, measured));
  section.querySelector(".tiles").append(...charts.map((chart) => chart.node));
  trialTable(search, section.querySelector(".trials"), `trials-${index}`);
});
fillNavigation();
