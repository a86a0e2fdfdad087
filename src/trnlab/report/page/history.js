// One metric of one case over the sweeps before it.

const TONES = { regressed: "bad", accepted: "note", improved: "good" };

function historyChart({ label, outcome, unit, values, sweeps, now, baseline, noise, limit, regressed = [], compared = [], steps = [] }) {
  const last = values.length - 1;
  const places = sweeps.map((index) => data.sweeps[index].place);
  const above = (percent) => Math.max(0, baseline[0] * (1 + percent / 100));
  const x = namedAxis(places, steps.map(([index]) => index).reverse());
  const y = linearAxis([...values, above(limit?.[0] ?? 0), above(-(noise?.[0] ?? 0))]);
  const chart = new Chart({ title: unit ? `${label}, ${unit}` : label, x, y, height: 190 });

  if (noise) chart.boxes([[...x.range, above(-noise[0]), above(noise[0]), 0.15]], { tone: "c0", label: `noise ±${noise[1]}` });
  chart.level(baseline[0], { tone: "quiet", label: `baseline ${baseline[1]}` });
  if (limit) chart.level(above(limit[0]), { tone: "bad", dashed: true, label: `limit +${limit[1]}` });
  chart.line([...values.entries()], { tone: "c0", alpha: 0.5, label: "history" });

  const earlier = [...values.keys()].slice(0, last);
  const hint = (index) => `${values[index]} ${unit ?? ""}\n${places[index]}, ${when(data.sweeps[sweeps[index]].time)}`;
  const dots = (indices, options) => chart.dots(indices.map((index) => [index, values[index]]), { hints: indices.map(hint), ...options });
  dots(earlier.filter((index) => !regressed.includes(index) && !compared.includes(index)), { tone: "c0", shape: "ring", size: 5, label: "passed" });
  dots(compared, { tone: "c0", label: "compared with" });
  dots(regressed.filter((index) => !compared.includes(index)), { tone: "bad", shape: "ring", label: "regressed" });
  chart.dots([[last, values[last]]], { tone: TONES[outcome] ?? "ink", size: 10, label: `this run ${now}`, hints: [`${now}\nthis run`] });

  const place = (index) => (places[index].endsWith("+") ? `in uncommitted changes to ${places[index].slice(0, -1)}` : `at ${places[index]}`);
  const told = steps.map(([index, change, accepted]) => `${change} ${place(index)}${accepted && `, ${accepted}`}`);
  if (told.length) chart.node.append(element("p", { class: "steps small" }, `Steps: ${told.join("; ")}`));
  return chart.node;
}
