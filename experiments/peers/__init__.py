"""dcsr beside other symbolic-regression engines, on problems without units."""
