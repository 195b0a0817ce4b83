"""Profile-likelihood fits of HistFactory models, with pyhf and iminuit."""
