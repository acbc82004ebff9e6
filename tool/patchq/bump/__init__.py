"""Move the pin unattended: check upstream's commits in the lab, and find the one that stands in the way."""
