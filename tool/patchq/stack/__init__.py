"""Series, commits and files on disk. pygit2 is imported late: an apply with nothing to do cannot afford it."""
