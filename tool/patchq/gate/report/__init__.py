"""What `check` found, as data, and each format in which it is written."""
