"""From files to tables: resolving names, applying cuts and normalising weights."""
