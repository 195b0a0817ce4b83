"""The analyses behind the commands and the stages of studies."""
