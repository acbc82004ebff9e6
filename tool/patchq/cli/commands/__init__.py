"""One module for each command, named after it. Each has a `command`, and imports the heavy layers only when it runs."""
