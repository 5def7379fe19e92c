# Every setting at its default. Copy this file and keep the lines that you change.

# What a problem's inputs, weights and tolerances are. All that is known of a problem depends on them.
seed: 42  # Seeds the weights, and every trial but the last.
atol: null  # Absolute tolerance, obeyed exactly. Unset, it follows the output's dtype and scale.
rtol: null  # Relative tolerance. Unset, it follows the dtype.
precision: null  # Cast floating inputs and weights to `fp32`, `fp16` or `bf16`.
scaled_atol: true  # Tighten an unset `atol` for small outputs.
exact_reference: true  # Also accept a match with the exact reference.
inputs_on: device  # `cpu` draws inputs on the CPU, as KernelBench does.
sizes: {}  # New values for a problem's module-level sizes. The flag is `--size rows=8`.
workloads: null  # A secret list that replaces the problem's `WORKLOADS`.
backward: false  # Also check and time the gradients.

# What a submission has to pass.
trials: 5  # Comparisons with the reference, each on new inputs.
probes: true  # After the trials, try other inputs and weights.
shape_probes: false  # Also try odd sizes and strides.
strict: false  # A file that fails a probe is `incorrect`, and is not measured.
allow_fragile: false  # A file that fails a probe is `ok`.
require_full_precision: false  # Fail a pass that has the notice `reduced_precision`.
races: true  # Search for races and out-of-bounds accesses.
sanitize: false  # Run compute-sanitizer at full size.
counters: false  # Read hardware counters with Nsight Compute.
sanitize_timeout: 60  # Seconds for either of those tools.
require_own_kernels: false  # Fail a file whose own kernels do not run.
min_own_share: 0  # Fail a file whose `own_kernel_share` is lower.
optional_backends: []  # Modules, such as `triton` or `flashinfer`, whose absence makes a file `skipped`, not failed.
no_timing: false  # Check only.

# How both sides are measured.
l2: cold  # `warm` does not flush the L2 cache before a timed call.
time_budget: 0.5  # Seconds of timed calls for each side.
energy: true  # Measure energy.
energy_window: 0.2  # Seconds for an energy reading.
compile_baseline: false  # Also time the reference under `torch.compile`.

# What a submission may take.
timeout: 180  # Seconds that a file may run, apart from its builds. Triton may compile for about as long.
build_timeout: 600  # Seconds that its builds may take.
max_slowdown: null  # End a file as a `timeout` once a call takes this many times as long as the reference's.
memory_limit_gb: null  # Its host memory in GiB. Unset, half of the machine's.
route: auto  # `stock` builds exactly as PyTorch does.

# The run as a whole. These cannot differ by problem.
problems: reference_problems  # A folder, table or benchmark of problems.
problem: null  # One problem file for every submission.
packages: []  # Python packages that submissions may import. The flag is `--package`.
out: results  # The run folder.
device: auto  # `cpu`, `cuda` for all GPUs, or a list such as `cuda:0,1`.
cpu_slots: 1  # Judges that share the CPU. More than one disturbs timings.
jobs: null  # Builds at a time. Unset, it follows the cores.
require_sandbox: false  # Refuse to run without all three layers of the sandbox.
allow_unconfined: false  # Run even where a submission could reach your files or the network.
gate: false  # Exit with 1 unless every row is `ok`.
allow_skipped: false  # Let `skipped` rows through that gate.
fresh: false  # Evaluate everything again.
shard: null  # `I/N`: only the I-th of N parts.
ray: null  # A Ray cluster's address, `auto` or `local`.
levels: []  # Only these levels.
only: []  # Only these problems.
entrants: []  # Only these entrants.
per_problem: {}  # Settings for single problems, by name.
