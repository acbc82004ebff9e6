"""From a pin to its tree: the sources, and the cache that spares them."""
