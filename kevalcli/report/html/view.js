// The data, and the part of it that a state of the address selects.

const data = await unpack("overview");
const rowsByKey = new Map();
data.rows.forEach((row, index) => {
  row.index = index;
  row.text = `${row.name} ${row.problem} ${row.entrant} ${verdict(row)} ${row.kind ?? ""} ${row.note}`.toLowerCase();
  // A link names a row by its entrant and file, so that it outlives a new page with more rows.
  row.key = `${row.entrant}:${row.name}`;
  if (rowsByKey.has(row.key)) row.key += `:${index}`;
  rowsByKey.set(row.key, row);
});

const passed = (row) => row.status === "ok";
const problemRanks = new Map([...new Set(data.rows.map((row) => row.problem))].sort(natural).map((p, i) => [p, i]));
const rowsInOrder = data.rows.toSorted(
  (a, b) =>
    problemRanks.get(a.problem) - problemRanks.get(b.problem) || passed(b) - passed(a) || (b.speedup ?? 0) - (a.speedup ?? 0),
);
const entrants = [...new Set(data.rows.map((row) => row.entrant))].sort(natural);
// The board over all levels comes last, and its order gives each entrant a colour that no filter changes.
const leaders = data.boards.at(-1)?.rankings.scores ?? [];
const colours = new Map(leaders.slice(0, 8).map(({ entrant }, index) => [entrant, `c${index}`]));

const COUNTS = {
  scores: passed,
  own_kernels: (row) => passed(row) && row.own,
  same_precision: passed,
  robust: (row) => passed(row) && row.robust !== false,
};

const statusTests = new Map([
  ["failures", (row) => !passed(row)],
  ...[...VERDICTS.keys()].map((name) => [name, (row) => verdict(row) === name]),
  ...[...new Set(data.rows.map((row) => row.kind).filter(Boolean))].sort().map((k) => [`kind:${k}`, (row) => row.kind === k]),
]);

// A value that this page does not know, as in a link to an older one, stands for the default.
function viewOf(state) {
  const board = data.boards.find(({ level }) => String(level) === state.level) ?? data.boards.at(-1);
  const counting = Object.hasOwn(data.countings, state.count) ? state.count : "scores";
  const entrant = entrants.includes(state.entrant) ? state.entrant : undefined;
  const everyLevel = data.boards.length < 2 || board.level === "all";
  const rows = everyLevel ? rowsInOrder : rowsInOrder.filter((row) => (row.level ?? null) === board.level);
  const chosen = entrant === undefined ? rows : rows.filter((row) => row.entrant === entrant);
  const withWorkloads = [...new Set(rows.filter((row) => row.byWorkload).map((row) => row.problem))];
  return {
    board,
    counting,
    entrant,
    rows,
    chosen,
    withWorkloads,
    problem: withWorkloads.includes(state.problem) ? state.problem : withWorkloads[0],
    status: statusTests.has(state.status) ? state.status : "",
    relative: state.energy === "relative",
    standings: board?.rankings[counting] ?? [],
    counts: COUNTS[counting],
    speedup: (row) => (counting === "same_precision" && row.reduced ? row.reducedSpeedup : row.speedup),
    colour: (name) => (entrant === undefined ? colours.get(name) : name === entrant ? colours.get(name) ?? "ink" : null) ?? "other",
  };
}
