"""The work tree on disk: what it holds, and what a checkout would destroy."""
