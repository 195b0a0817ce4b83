"""Measuring a mass: information, template fits and their resolution."""
