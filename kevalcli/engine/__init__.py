"""Who does what, and when: builds ahead on the CPU, and one judge for each device."""
