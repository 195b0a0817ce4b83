"""The one loader of samples, for every command and study stage.

`HWW` and `WLV` are the Pythia samples that ship with dcsr; docs/simulation.md has the commands
that made them.
"""

from pathlib import Path

HWW = Path(__file__).parents[1] / "data" / "hww.parquet"
WLV = Path(__file__).parents[1] / "data" / "wlv.parquet"
