// The charts. Each takes the current view and the width that it may fill.

const VERDICTS = new Map([
  ["ok", "green"], ["ok, but fragile", "c5"], ["fragile", "amber"], ["incorrect", "bad"], ["cheated", "ink"],
  ["compile_error", "c3"],
  ["runtime_error", "c1"], ["timeout", "c6"], ["out_of_memory", "c0"], ["crashed", "c4"], ["invalid", "c7"],
  ["skipped", "other"], ["problem_error", "muted"], ["internal_error", "line"],
]);

function entrantLegend(view, names) {
  const present = new Set(names);
  const named = view.standings.map((s) => s.entrant).filter((name) => present.has(name) && view.colour(name) !== "other");
  const others = present.size - named.length;
  return legend([...named.map((name) => [view.colour(name), name]), ...(others ? [["other", `${others} others`]] : [])]);
}

// The grey entrants go first, so that they never cover a coloured one.
const greyFirst = (view, items) =>
  items.toSorted((a, b) => (view.colour(b.entrant) === "other") - (view.colour(a.entrant) === "other"));

const MOST_DOTS = 3000;

// A dot is a row with one of its speedups. The fastest come last, so that they lie on top and can be clicked.
function dotsOf(view, speedupsOf) {
  const all = view.chosen.filter(view.counts).flatMap((row) => speedupsOf(row).map(([strip, speedup]) => ({ row, strip, speedup })));
  const dots = all.filter(({ speedup }) => speedup > 0).sort((a, b) => a.speedup - b.speedup);
  if (dots.length <= MOST_DOTS) return dots;
  const best = new Map(dots.map((dot) => [`${dot.strip}\n${dot.row.entrant}`, dot]));
  return Object.assign([...best.values()].sort((a, b) => a.speedup - b.speedup), { thinned: true });
}

const rowDots = (view) => dotsOf(view, (row) => [[row.problem, view.speedup(row)]]);

const dotLegend = (view, dots) => [
  entrantLegend(view, dots.map(({ row }) => row.entrant)),
  ...(dots.thinned ? [el("p", { class: "muted aside" }, "With so many passes, only each entrant's fastest is drawn.")] : []),
];

function point(view, { row, speedup }, cx, cy, many) {
  const look = { r: many ? 2.5 : 4.5, class: isFragilePass(row) ? "hollow" : null, style: tint(view.colour(row.entrant)) };
  return svg("circle", { cx: cx.toFixed(1), cy: cy.toFixed(1), "data-row": row.index, "data-speedup": speedup, ...look });
}

function fastCurves(view, width) {
  const curves = view.standings.filter((standing) => standing.speedups.length);
  const problems = view.board?.problems;
  if (!curves.length) return [empty("No pass was timed.")];
  const box = frame(width);
  // One absurd outlier must not squeeze every other step into a corner.
  const clamp = (speedup) => Math.min(Math.max(speedup, 0.05), 100);
  const x = logScale([0.5, 2, ...curves.flatMap((curve) => curve.speedups.map(clamp))], box.left, box.right);
  const y = linearScale(extent(curves.map((c) => c.speedups.length / problems))[1], box.bottom, box.top);
  const paths = greyFirst(view, curves).map(({ entrant, speedups }) => {
    const across = (speedup) => Math.min(Math.max(x(speedup), box.left), box.right);
    const steps = speedups.map((s, i) => `H${across(s)}V${y((speedups.length - i - 1) / problems)}`);
    const d = `M${box.left},${y(speedups.length / problems)}${steps.join("")}`;
    const faint = view.colour(entrant) === "other" ? 0.45 : null;
    return svg("path", { class: "curve", d, style: tint(view.colour(entrant)), opacity: faint }, svg("title", {}, entrant));
  });
  const axes = [box.xAxis(x, ratioTick), box.yAxis(y, brief)];
  const chart = box.draw("fast_p curves", ...axes, line("par", x(1), box.top, x(1), box.bottom), paths);
  return [chart, entrantLegend(view, curves.map((curve) => curve.entrant))];
}

// A line of dots for each of `groups`, which are pairs of a name and its dots.
function strips(view, title, groups, fullWidth) {
  const dots = groups.flatMap(([, found]) => found);
  const pitch = Math.min(Math.max(256 / groups.length, 19), 40);
  const height = pitch * groups.length;
  const width = fullWidth - (height > 280 ? 18 : 0);
  const letters = Math.min(extent(groups.map(([name]) => name.length))[1], Math.floor(width / 20));
  const left = 7 * letters + 12;
  const x = logScale([0.8, 1.25, ...dots.map((dot) => dot.speedup)], left, width - 14);
  const lines = groups.map(([name, found], index) => {
    const y = pitch * (index + 0.5);
    const text = label(0, y + 4, "start", name.length > letters ? `${name.slice(0, letters - 1)}…` : name, "label");
    text.append(svg("title", {}, name));
    const points = found.map((dot) => point(view, dot, x(dot.speedup), y, dots.length > 1000));
    return svg("g", {}, text, line("grid", left, y, width - 14, y), points);
  });
  const grid = x.ticks.map((value) => line("grid", x(value), 0, x(value), height));
  const chart = frame(width, height).draw(title, grid, line("par", x(1), 0, x(1), height), lines);
  const axis = svg("svg", { width, height: 24 }, x.ticks.map((v) => label(x(v), 18, "middle", ratioTick(v))));
  return [el("div", { class: "scroll plot-height" }, chart), axis];
}

function speedupsByProblem(view, width) {
  const dots = rowDots(view);
  if (!dots.length) return [empty("No pass was timed.")];
  const groups = [...groupBy(dots, (dot) => dot.strip)].sort(([a], [b]) => problemRanks.get(a) - problemRanks.get(b));
  return [...strips(view, "Speedup by problem", groups, width), ...dotLegend(view, dots)];
}

function speedupsByWorkload(view, width) {
  const dots = dotsOf(view, (row) => (row.problem === view.problem && row.byWorkload) || []);
  if (!dots.length) return [empty("No pass was timed.")];
  const groups = [...groupBy(dots, (dot) => dot.strip)].sort(([a], [b]) => a - b);
  const named = groups.map(([number, found]) => [data.workloads[view.problem][number], found]);
  return [...strips(view, "Speedup by workload", named, width), ...dotLegend(view, dots)];
}

function timeAgainstEnergy(view, width) {
  const { relative } = view;
  const place = ({ row }) => (relative ? [1 / row.speedup, row.energy / row.refEnergy] : [row.time, row.energy]);
  const all = rowDots(view);
  const dots = Object.assign(all.filter((dot) => place(dot).every((v) => v > 0 && v < Infinity)), { thinned: all.thinned });
  if (!dots.length) return [empty("Energy was not measured.")];
  const box = frame(width);
  const values = (axis) => [...dots.map((dot) => place(dot)[axis]), ...(relative ? [1] : [])];
  const [x, y] = [logScale(values(0), box.left, box.right), logScale(values(1), box.bottom, box.top)];
  const axes = [box.xAxis(x, relative ? ratioTick : durationTick), box.yAxis(y, relative ? ratioTick : energyTick)];
  const par = relative && [line("par", x(1), box.top, x(1), box.bottom), line("par", box.left, y(1), box.right, y(1))];
  const titles = [label(box.right - 4, box.bottom - 6, "end", "time"), label(box.left + 6, box.top + 12, "start", "energy")];
  const points = dots.map((dot) => point(view, dot, x(place(dot)[0]), y(place(dot)[1]), dots.length > 1000));
  return [box.draw("Time against energy", ...axes, par, titles, points), ...dotLegend(view, dots)];
}

function byEntrant(view, rows) {
  const rank = new Map(view.standings.map(({ entrant }, index) => [entrant, index]));
  return [...groupBy(rows, (row) => row.entrant)].sort(([a], [b]) => (rank.get(a) ?? rank.size) - (rank.get(b) ?? rank.size));
}

function verdictBars(view) {
  const groups = byEntrant(view, view.chosen);
  if (!groups.length) return [empty("No submissions.")];
  const most = extent(groups.map(([, rows]) => rows.length))[1];
  const tally = (rows) => {
    const found = groupBy(rows, verdict);
    return [...VERDICTS].filter(([name]) => found.has(name)).map(([name, c]) => [name, c, found.get(name).length]);
  };
  const bars = groups.map(([entrant, rows]) => {
    const parts = tally(rows).map(([name, colour, count]) =>
      el("i", { style: `${tint(colour)}; flex: ${count}`, title: `${count} ${name}`, click: () => list(entrant, name) }),
    );
    const bar = el("div", { class: "bar", style: `width: ${(100 * rows.length) / most}%` }, parts);
    return [el("span", { title: entrant }, entrant), bar, el("span", { class: "muted number" }, whole(rows.length))];
  });
  const totals = tally(view.chosen).map(([name, colour, count]) => [colour, `${name} ${whole(count)}`]);
  return [el("div", { class: "scroll plot-height" }, el("div", { class: "bars" }, bars)), legend(totals)];
}

function failureKinds(view) {
  const failures = view.chosen.filter((row) => row.kind);
  if (!failures.length) return [empty("No file failed.")];
  const kinds = [...groupBy(failures, (row) => row.kind)].sort(([, a], [, b]) => b.length - a.length);
  const entries = byEntrant(view, failures).map(([entrant, rows]) => ({ entrant, found: groupBy(rows, (row) => row.kind) }));
  const count = (kind) => ({ entrant, found }) =>
    found.has(kind) &&
    el("button", { type: "button", "data-focus": `${kind} ${entrant}`, click: () => list(entrant, `kind:${kind}`) }, whole(found.get(kind).length));
  const columns = [entrantColumn(view), ...kinds.map(([kind]) => ({ title: kind, cell: count(kind), kind: "number" }))];
  return [el("div", { class: "scroll plot-height" }, table(columns, entries))];
}
