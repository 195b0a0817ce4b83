"""Where islands run: on threads, in other processes or on a cluster, with the same result."""
