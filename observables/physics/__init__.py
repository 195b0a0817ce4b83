"""Kinematics, masses and shapes as functions of arrays, with no tables or names."""
