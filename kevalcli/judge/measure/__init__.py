"""Time, launches, memory and energy, for a submission and for its reference."""
