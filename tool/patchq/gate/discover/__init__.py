"""`discover`: what upstream's suite shows of patches that name no tests."""
