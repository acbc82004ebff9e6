"""What a target asks of a machine: its options, tools and devices."""
