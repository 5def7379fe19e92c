# A build that is red unless every submission is right, on hard inputs too.
# keval eval submissions/ --config ci

gate: true
strict: true         # a failed probe ends a file before it is measured
energy: false        # a gate does not use it, and it is the slowest measurement
timeout: 120
