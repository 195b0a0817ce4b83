"""The leptons, jets and other objects of a file: finding them, and changing their momenta."""
