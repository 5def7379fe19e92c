"""Front ends that stay up and answer requests."""
