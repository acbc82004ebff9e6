"""Apply a patch series to a pinned upstream, build it into a wheel, and test each patch."""
