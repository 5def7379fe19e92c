// One row in full. Its block of details is unpacked only now, which keeps a page of 10,000 sources quick to open.

function samplesChart({ samples, refSamples }, width) {
  const series = [["other", "reference", refSamples], ["c0", "submission", samples]].filter(([, , v]) => v.length);
  const values = [...samples, ...refSamples].filter((value) => value > 0);
  if (!values.length) return null;
  const box = frame(width, 170);
  const y = linearScale(extent(values)[1], box.bottom, box.top);
  const points = series.map(([colour, , times]) =>
    times.map((time, index) => {
      const cx = box.left + ((index + 0.5) / times.length) * (box.right - box.left);
      return svg("circle", { cx, cy: y(time), r: 2.5, style: tint(colour) }, svg("title", {}, duration(time)));
    }),
  );
  const axis = label(box.right, box.height - 6, "end", "in the order taken →");
  return [box.draw("Call times", box.yAxis(y, durationTick), axis, points), legend(series.toReversed())];
}

function kernelTable(kernels) {
  const columns = [
    { title: "Kernel", key: ([name]) => name, kind: "clip fill" },
    { title: "From", key: ([, , , own]) => (own ? "own" : "library") },
    { title: "Launches", key: ([, launches]) => whole(launches), kind: "number" },
    { title: "Time", key: ([, , time]) => duration(time), kind: "number" },
  ];
  return kernels.length ? el("div", { class: "scroll" }, table(columns, kernels)) : null;
}

function sourceListing(source) {
  const lines = source.trimEnd().split("\n");
  const numbers = lines.map((_, index) => index + 1).join("\n");
  return el("div", { class: "source" }, el("pre", {}, numbers), el("pre", {}, lines.join("\n")));
}

function workloadTable(workloads) {
  const columns = [
    { title: "Workload", key: (each) => each.name, kind: "clip" },
    { title: "Status", cell: pill },
    figureColumn(workloads, "Time", "time", duration),
    speedupColumn(workloads),
    { title: "Note", key: (each) => each.note, kind: "wrap muted" },
  ];
  return workloads.length ? el("div", { class: "scroll" }, table(columns.filter(Boolean), workloads)) : null;
}

async function showRow(row) {
  const dialog = $("detail");
  if (!row) return dialog.close();
  const details = (await unpack(`block-${Math.floor(row.index / data.block)}`))[row.index % data.block];
  if (address().row !== row.key) return;
  const close = el("button", { type: "button", click: () => go({ row: "" }) }, "Close");
  const article = el("article");
  dialog.replaceChildren(el("header", {}, el("h2", {}, row.name, " ", pill(row)), close), article);
  if (!dialog.open) dialog.showModal();

  const list = (items) => items?.length && el("ul", {}, items.map((item) => el("li", {}, item)));
  const text = (value) => value?.trim() && el("pre", {}, value);
  const sections = [
    ["Workloads", workloadTable(details.workloads)],
    ["Error", text(details.detail)],
    ["Findings", list(details.findings)],
    ["Warnings", list(details.warnings)],
    ["Call times", samplesChart(details, dialog.clientWidth - 60)],
    ["Kernels in one call", kernelTable(details.kernels)],
    ["The reference's kernels", kernelTable(details.refKernels)],
    ...(details.sources ?? []).map(([name, source]) => [`Source of ${name}`, sourceListing(source)]),
    ["Log", text(details.log)],
  ];
  fill(article, {}, [
    details.reason ? el("p", { class: "note" }, details.reason) : null,
    el("dl", {}, details.facts.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])),
    sections.filter(([, content]) => content).map(([title, content]) => el("div", {}, el("h3", {}, title), content)),
    $("left-out") && el("p", { class: "muted aside" }, $("left-out").textContent),
  ]);
  dialog.scrollTop = 0;
}
