"""The named observables, and the catalogue that lists them."""
