"""Show that each patch's tests pass with it and fail without it, with as little building as will do."""
