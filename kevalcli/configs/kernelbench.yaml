# Verdicts comparable with KernelBench's own evaluator.
# keval eval runs/my_run --problems KernelBench/ --config kernelbench

allow_fragile: true     # it has no probes, so one that fails leaves the row ok
scaled_atol: false      # plain allclose, even where zeros would pass
exact_reference: false  # only the reference as PyTorch runs it, TF32 included
inputs_on: cpu          # the CPU's random numbers; slow for large inputs
