"""Hard limits on a formula: on how it is written (`form`), and on its values (`shape`)."""
