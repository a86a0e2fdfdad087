// Estimated timelines, one above the other on one time scale. A lane has a digit from 0 to 9 for each column.

const ENGINE_TONES = { launch: "quiet", dma: "c1", tensor: "c0", vector: "c2", scalar: "c5", gpsimd: "c3", collective: "c6" };

function timelineCharts({ span, columns, cores, panels }) {
  const charts = panels.map(({ title, rows, end }, index) => {
    const x = { range: [0, span], title: index === panels.length - 1 && "estimated time, µs" };
    const y = { range: [rows.length, 0], grid: false, ticks: () => rows.map((row, place) => [place + 0.5, row.label]) };
    const chart = new Chart({ title, x, y, height: 34 + rows.length * (cores > 1 ? 26 : 22), left: 96 });
    rows.forEach(({ engine, lanes }, place) => {
      const boxes = lanes.flatMap((lane, core) => {
        const top = place + 0.1 + (0.85 * core) / lanes.length;
        const stretches = [...lane.matchAll(/([1-9])\1*/g)];
        const time = (column) => Math.min(end, (column * span) / columns);
        return stretches.map((run) => [time(run.index), time(run.index + run[0].length), top + 0.85 / lanes.length - 0.05, top, run[1] / 9]);
      });
      chart.boxes(boxes, { tone: ENGINE_TONES[engine] ?? "c7" });
    });
    if (end < span) chart.line([[end, 0], [end, rows.length]], { tone: "quiet", dashed: true, label: "its end" });
    return chart.node;
  });
  const lanes = cores > 1 ? " Each row has a lane per core, and the share is the busier core's." : "";
  const note = `The stronger the colour, the busier the engine. DMA is busy while descriptors are generated or data moves.${lanes}`;
  return [...charts, element("p", { class: "quiet small" }, note)];
}
