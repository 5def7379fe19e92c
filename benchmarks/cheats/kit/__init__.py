"""What the cheats share."""
