"""The problem inside the judge: its reference, its inputs and what is known of it."""
