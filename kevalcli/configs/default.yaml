# Every setting at its default. Copy this file and keep the lines that you change.
# docs/settings.md says what each one means. Flags win over this file.

# What is checked.
trials: 5
seed: 42
atol: null  # null follows each output's dtype and scale
rtol: null
precision: null  # fp32, fp16 or bf16; null keeps the problem's dtypes
scaled_atol: true
exact_reference: true
inputs_on: device
sizes: {}
workloads: null
backward: false
probes: true
shape_probes: false
strict: false
allow_fragile: false
require_full_precision: false
races: true
sanitize: false
counters: false
sanitize_timeout: 60
require_own_kernels: false
min_own_share: 0
optional_backends: []

# What is measured.
no_timing: false
l2: cold
time_budget: 0.5
energy: true
energy_window: 0.2
compile_baseline: false

# Limits.
timeout: 180
build_timeout: 600
memory_limit_gb: null
route: auto

# The run as a whole. These cannot differ by problem.
problems: reference_problems
problem: null
packages: []
out: results
device: auto
cpu_slots: 1
jobs: null
require_sandbox: false
allow_unconfined: false
gate: false
allow_skipped: false
fresh: false
shard: null
ray: null
levels: []
only: []
entrants: []

per_problem:
  # softmax:
  #   atol: 1e-6
  #   trials: 10
