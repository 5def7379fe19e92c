// Draws the view that the address names. A control only changes the address.

const FILTERS = ["level", "count", "entrant", "status", "q"];
let view;
let drawn;

function list(entrant, status) {
  go({ entrant, status, q: "", page: "" });
  $("submissions").scrollIntoView();
}

function drawTiles() {
  const count = (test) => view.rows.filter(test).length;
  const ifMeasured = (name, test) => (count((row) => row[name] != null) ? count(test) : null);
  const clearlyFaster = (row) => view.counts(row) && (view.speedup(row) * (row.low ?? row.speedup)) / row.speedup > 1;
  const tiles = [
    [view.rows.length, "submissions"],
    [view.board?.problems ?? 0, "problems"],
    [count(view.counts), "passed"],
    [ifMeasured("speedup", clearlyFaster), "clearly faster"],
    [ifMeasured("robust", (row) => row.status === "fragile" || isFragilePass(row)), "fragile"],
    [count((row) => row.unjudged), "unjudged"],
  ];
  const tile = ([number, text]) => el("div", { class: "tile" }, el("b", {}, number === null ? "–" : whole(number)), text);
  $("tiles").replaceChildren(...tiles.map(tile));
}

function drawRanking(state) {
  if (!view.board) return $("ranking").replaceChildren(empty("No file was paired with a problem."));
  const columns = rankingColumns(view);
  const rowAttributes = ({ entrant }) => ({
    tabindex: 0,
    "data-focus": `entrant ${entrant}`,
    class: entrant === view.entrant ? "chosen" : null,
    click: () => go({ entrant: entrant === view.entrant ? "" : entrant, page: "" }),
  });
  const order = orderOf(state.rank ?? "#");
  const options = { name: "ranking", order, resort: (next) => go({ rank: orderText(next) }), rowAttributes };
  $("ranking").replaceChildren(table(columns, sorted(view.standings, columns, order), options));
}

function drawCharts() {
  $("by-workload").hidden = !view.problem;
  const charts = {
    curves: fastCurves,
    speedups: speedupsByProblem,
    workloads: speedupsByWorkload,
    energy: timeAgainstEnergy,
    verdicts: verdictBars,
    kinds: failureKinds,
  };
  for (const [id, chart] of Object.entries(charts)) $(id).replaceChildren(...chart(view, $(id).clientWidth));
}

function drawRows(state) {
  const words = (state.q ?? "").toLowerCase().split(/\s+/);
  const hasStatus = statusTests.get(view.status) ?? (() => true);
  const columns = submissionColumns(view);
  const order = orderOf(state.sort);
  const rows = sorted(view.chosen.filter((row) => hasStatus(row) && words.every((w) => row.text.includes(w))), columns, order);
  const page = Math.max(1, Math.min(Number.parseInt(state.page) || 1, Math.ceil(rows.length / PAGE)));
  const [start, end] = [(page - 1) * PAGE, Math.min(page * PAGE, rows.length)];
  const options = {
    name: "rows",
    order,
    resort: (next) => go({ sort: orderText(next), page: "" }),
    rowAttributes: (row) => ({ tabindex: 0, "data-row": row.index }),
  };
  $("rows").replaceChildren(rows.length ? table(columns, rows.slice(start, end), options) : empty("No row matches."));
  $("shown").textContent = rows.length ? `${whole(start + 1)}–${whole(end)} of ${whole(rows.length)}` : "";
  Object.assign($("previous"), { disabled: page === 1, value: page === 2 ? "" : page - 1 });
  Object.assign($("next"), { disabled: end === rows.length, value: page + 1 });
}

const options = (pairs) => pairs.map(([value, text]) => el("option", { value }, text));

function fillControls() {
  const last = data.boards.at(-1);
  $("level").append(...options(data.boards.map((board) => [board === last ? "" : String(board.level), board.name])));
  $("level").hidden = data.boards.length < 2;
  $("count").append(...options(Object.entries(data.countings).map(([key, text]) => [key === "scores" ? "" : key, text])));
  $("count").parentElement.hidden = $("count").length < 2;
  $("entrant").append(...options([["", "All entrants"], ...entrants.filter(Boolean).map((name) => [name, name])]));
  const present = new Set(data.rows.map(verdict));
  const kinds = [...statusTests.keys()].filter((key) => key.startsWith("kind:"));
  $("status").append(
    ...options([["", "All statuses"], ["failures", "All failures"]]),
    el("optgroup", { label: "Status" }, options([...VERDICTS.keys()].filter((v) => present.has(v)).map((v) => [v, v]))),
    el("optgroup", { label: "Kind of failure" }, options(kinds.map((key) => [key, key.slice("kind:".length)]))),
  );
}

function showControls(state) {
  $("problem").replaceChildren(...options(view.withWorkloads.map((name) => [name, name])));
  const values = {
    level: view.board === data.boards.at(-1) ? "" : String(view.board.level),
    count: view.counting === "scores" ? "" : view.counting,
    entrant: view.entrant ?? "",
    status: view.status,
    search: state.q ?? "",
    problem: view.problem ?? "",
    "energy-scale": view.relative ? "relative" : "",
  };
  for (const [id, value] of Object.entries(values)) if ($(id).value !== value) $(id).value = value;
  $("clear").disabled = !FILTERS.some((key) => state[key]);
}

// Only the parts whose state changed are drawn again, which keeps a large page quick and the scroll where it was.
function draw() {
  const state = address();
  const changed = (...keys) => !drawn || keys.some((key) => state[key] !== drawn[key]);
  const focus = document.activeElement?.dataset.focus;
  view = viewOf(state);
  showControls(state);
  if (changed("level", "count")) drawTiles();
  if (changed("level", "count", "entrant", "rank")) drawRanking(state);
  if (changed(...FILTERS, "sort", "page")) drawRows(state);
  if (changed("level", "count", "entrant", "energy", "problem")) drawCharts();
  if (changed("row")) showRow(rowsByKey.get(state.row));
  drawn = state;
  if (focus) document.querySelector(`[data-focus="${CSS.escape(focus)}"]`)?.focus({ preventScroll: true });
}

function listen() {
  const on = (id, event, action) => $(id).addEventListener(event, action);
  for (const id of ["level", "count", "entrant", "status"]) on(id, "change", () => go({ [id]: $(id).value, page: "" }));
  // A search is one step of the history, however many keys it takes.
  on("search", "input", () => go({ q: $("search").value, page: "" }, { amend: Boolean(drawn.q && $("search").value) }));
  on("energy-scale", "change", () => go({ energy: $("energy-scale").value }));
  on("problem", "change", () => go({ problem: $("problem").value }));
  for (const id of ["previous", "next"]) on(id, "click", () => go({ page: $(id).value }));
  on("clear", "click", () => {
    go(Object.fromEntries([...FILTERS, "page"].map((key) => [key, ""])));
    $("search").focus();
  });
  on("detail", "cancel", (event) => {
    event.preventDefault();
    go({ row: "" });
  });
  on("detail", "mousedown", ({ target, offsetX }) => {
    // The backdrop and the scroll bar both report the dialog itself as their target.
    if (target === $("detail") && !(offsetX >= target.clientWidth && offsetX <= target.offsetWidth)) go({ row: "" });
  });
  on("theme", "click", () => {
    const root = document.documentElement.dataset;
    const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.theme = dark ? "light" : "dark";
  });
  document.addEventListener("click", ({ target }) => {
    const index = target.closest("[data-row]")?.dataset.row;
    if (index !== undefined) go({ row: data.rows[index].key });
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches("tr")) return;
    event.preventDefault();
    event.target.click();
  });
  // A tooltip is made when it is first wanted, which halves the elements of a large chart.
  document.addEventListener("mouseover", ({ target }) => {
    if (!target.matches("circle[data-row]:empty")) return;
    const row = data.rows[target.dataset.row];
    target.append(svg("title", {}, `${row.entrant}: ${row.name}\n${ratio(Number(target.dataset.speedup))}`));
  });
  let resizing;
  addEventListener("resize", () => {
    clearTimeout(resizing);
    resizing = setTimeout(drawCharts, 100);
  });
  // On a return to the page, a browser puts its own memory of the controls back after the script has run.
  for (const event of ["popstate", "pageshow"]) addEventListener(event, draw);
}

fillControls();
listen();
draw();
