"""The parts of `dcsr evolve`: options, events, live progress, and the run folder."""
