"""Recovering known equations from data drawn from them, and judging the result."""
