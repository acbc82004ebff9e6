"""Patch files: reading, ordering and applying them. Bytes in, values out; no git and no work tree."""
