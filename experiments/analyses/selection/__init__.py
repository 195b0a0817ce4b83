"""What `dcsr bdt` does: read the samples, run the methods, and write the report."""
