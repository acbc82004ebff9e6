"""From the patched source to a wheel, in an environment that patchq keeps for each target."""
