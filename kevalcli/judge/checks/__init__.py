"""Whether a submission is right: trials, probes, timed outputs, its own kernels and the sanitizer."""
