"""Hand the patched tree to a build: as a path, in a folder of its own, or as an archive."""
