"""The checks that the reports on a learned variable share: against data, and known variables."""
