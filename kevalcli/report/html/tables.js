// The ranking and the list of submissions. A column has a `title`, a `key` to sort by, and a `cell` to show.

const PAGE = 50;

function sorted(items, columns, order) {
  const column = columns.find(({ title }) => title === order.by);
  if (!column) return items;
  return items.toSorted((first, second) => {
    const [a, b] = [column.key(first), column.key(second)];
    // What was not measured goes last in either direction.
    if (a == null || b == null) return (a == null) - (b == null);
    return order.sign * (typeof a === "string" ? natural(a, b) : a - b);
  });
}

// With an `order`, a click on a title hands the next order to `resort`.
function table(columns, items, { name, order, resort, rowAttributes = () => ({}) } = {}) {
  const head = columns.map(({ title, key, kind, descending }) => {
    if (!order || !key) return el("th", { class: kind }, title);
    const active = order.by === title;
    const click = () => resort({ by: title, sign: active ? -order.sign : descending ? -1 : 1 });
    const direction = active ? (order.sign > 0 ? "ascending" : "descending") : null;
    const button = el("button", { type: "button", "data-focus": `${name} ${title}`, click }, title);
    return el("th", { class: kind, "aria-sort": direction }, button);
  });
  const body = items.map((item) => {
    const cells = columns.map(({ key, cell = key, kind }) =>
      el("td", { class: kind, title: kind?.includes("clip") ? key(item) : null }, cell(item)),
    );
    return el("tr", rowAttributes(item), cells);
  });
  return el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, body));
}

function entrantColumn(view) {
  const cell = (item) => [dot(view.colour(item.entrant)), item.entrant];
  return { title: "Entrant", key: (item) => item.entrant, cell, kind: "clip" };
}

function rankingColumns(view) {
  const estimate = (title, pick) => ({
    title,
    key: (standing) => pick(standing)?.value,
    cell: (standing) => (pick(standing) ? [pick(standing).text, el("small", {}, pick(standing).interval)] : "–"),
    kind: "number",
    descending: true,
  });
  const figure = (title, name) => estimate(title, (standing) => standing.figures[name]);
  const count = (title, key) => view.standings.some(key) && { title, key, kind: "number", descending: true };
  const perShare = 100 / extent([0.01, ...view.standings.map((standing) => standing.figures.fast_1?.high ?? 0)])[1];
  const range = ({ entrant, figures: { fast_1: found } }) => {
    if (!found) return "";
    const span = el("i", { style: `left: ${perShare * found.low}%; right: ${100 - perShare * found.high}%` });
    const mark = el("b", { style: `left: ${perShare * found.value}%` });
    return el("div", { class: "range", style: tint(view.colour(entrant)) }, span, mark);
  };
  const countedOtherwise = ([counting, label]) => {
    const figures = new Map(view.board.rankings[counting].map(({ entrant, figures }) => [entrant, figures.fast_1]));
    return counting !== view.counting && estimate(`fast₁, ${label}`, ({ entrant }) => figures.get(entrant));
  };
  const everyoneHas = (name) => view.board.rankings.scores.every(({ figures }) => figures[name]);
  const passAtK = Object.keys(view.board.rankings.scores[0].figures).findLast((n) => /^pass@(?!1$)/.test(n) && everyoneHas(n));
  return [
    { title: "#", key: (standing) => standing.rank, kind: "number muted" },
    entrantColumn(view),
    figure("fast₁", "fast_1"),
    { title: "", cell: range, kind: "fill" },
    view.standings.some(({ lead }) => lead) && estimate("Lead over the next", ({ lead }) => lead),
    ...Object.entries(data.countings).map(countedOtherwise),
    figure("Correct", "fast_0"),
    figure("Geomean", "geomean"),
    passAtK && figure(passAtK, passAtK),
    count("Missing", (standing) => standing.missing),
    count("Unjudged", (standing) => standing.unjudged),
  ].filter(Boolean);
}

// Absent unless some row has the figure.
const figureColumn = (rows, title, name, format, kind = "number") =>
  rows.some((row) => row[name] != null) && { title, key: (row) => row[name], cell: (row) => format(row[name], row), kind };

function speedupColumn(rows) {
  const cell = (value, { status, low, high, reducedSpeedup }) => [
    el(status === "ok" ? "span" : "s", { title: status === "ok" ? null : "Measured, but no pass" }, ratio(value)),
    low != null && high != null && el("small", {}, `${factor(low)}-${factor(high)}`),
    reducedSpeedup != null && el("small", {}, `${ratio(reducedSpeedup)} at same precision`),
  ];
  const column = figureColumn(rows, "Speedup", "speedup", cell);
  return column && { ...column, descending: true };
}

function submissionColumns(view) {
  // The part of a name that only repeats the problem would push the rest out of sight.
  const file = ({ name, problem }) =>
    name.startsWith(`${problem}/`) ? name.slice(problem.length + 1) : name.replace(/^.*level_\d+.problem_\d+_(?=.)/, "…");
  const cause = ({ kind, note }) => el("div", { title: note }, kind && el("b", {}, kind, " "), note);
  return [
    { title: "Problem", key: (row) => row.problem, kind: "clip narrow" },
    { title: "File", key: (row) => row.name, cell: file, kind: "clip narrower" },
    { ...entrantColumn(view), kind: "clip narrower" },
    { title: "Status", key: verdict, cell: pill },
    { title: "Cause or note", key: (row) => `${row.kind ?? ""}${row.note}` || null, cell: cause, kind: "wrap muted" },
    speedupColumn(view.rows),
    figureColumn(view.rows, "Time", "time", duration),
    figureColumn(view.rows, "Launches", "launches", orBlank(whole), "number spare"),
    figureColumn(view.rows, "Energy", "energy", energy, "number spare"),
  ].filter(Boolean);
}
