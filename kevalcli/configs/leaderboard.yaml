# Ranking files from strangers: more evidence, tighter intervals, and no credit for calling torch.
# keval eval runs/* --problems KernelBench/ --config leaderboard

require_sandbox: true
trials: 10
strict: true               # a failed probe makes the row incorrect
shape_probes: true         # reported in `general`; never fails a row
require_own_kernels: true
time_budget: 2.0
energy_window: 1.5
