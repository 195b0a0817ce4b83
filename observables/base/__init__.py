"""Names of columns, lists of values, placeholders and reading options."""
