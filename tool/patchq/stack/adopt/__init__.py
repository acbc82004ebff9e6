"""Start a project from what its owner has: nothing, a patch folder, or a fork."""
