"""Each patch's tests, and the verdict that they give."""
