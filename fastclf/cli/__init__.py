"""The `fastclf` command: options, progress and reports."""
