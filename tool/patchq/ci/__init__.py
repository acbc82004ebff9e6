"""The workflows that run patchq in continuous integration."""
