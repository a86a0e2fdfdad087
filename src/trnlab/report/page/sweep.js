// Puts a sweep's page together.

for (const place of document.querySelectorAll("[data-history]")) {
  const { histories = [], outcome } = data.cases[place.dataset.history];
  place.append(...histories.filter((each) => each.outcome === outcome).map(historyChart));
}
for (const place of document.querySelectorAll("[data-timelines]")) {
  place.append(...timelineCharts(data.timelines[place.dataset.timelines]));
}
setUpCases();
drawAgainst();
setUpSizes();
drawRoofline();
fillNavigation();
