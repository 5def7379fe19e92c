"""The untrusted side: all that runs in a process beside a submission. Whatever it says is only a claim."""
