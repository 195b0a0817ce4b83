"""What `dcsr resolution` and `dcsr limit` read, work out and report."""
