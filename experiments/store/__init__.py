"""Run folders, caches and the other files that dcsr keeps."""
