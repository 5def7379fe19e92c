"""Who does what, and when: builds on the CPU's cores, and one judge for each device."""
