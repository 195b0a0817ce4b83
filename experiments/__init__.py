"""Where the libraries meet: the command line, simulation, reports and benchmarks."""
