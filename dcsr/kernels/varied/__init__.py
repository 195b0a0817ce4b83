"""The losses that know systematic variations. Only a search that uses one compiles it."""
