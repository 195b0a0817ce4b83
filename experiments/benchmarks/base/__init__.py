"""What several benchmarks share: measurements, records of trials, and their inputs."""
