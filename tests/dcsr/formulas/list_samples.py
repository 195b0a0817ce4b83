"""Tables of lists, and random formulas over them."""

import numpy as np

UNITS = {"p_pt": "MeV", "p_eta": "", "p_phi": "deg", "p_charge": "", "met": "GeV"}


def jets(counts, seed=0):
    """Narrow jets, of which some straddle φ = ±180°."""
    rng = np.random.default_rng(seed)
    centres = [rng.choice([-179.0, 20.0, 178.0]) for _ in counts]
    return {
        "p_pt": [rng.uniform(1e3, 5e4, n) for n in counts],
        "p_eta": [rng.normal(0, 1) + rng.normal(0, 0.2, n) for n in counts],
        "p_phi": [
            (centre + rng.normal(0, 10, n) + 180) % 360 - 180
            for centre, n in zip(centres, counts, strict=True)
        ],
        "p_charge": [rng.choice([-1.0, 0.0, 1.0], n) for n in counts],
        "met": rng.uniform(10, 50, len(counts)),
    }


def random_body(rng, leaves, depth):
    """The text of a pure number."""
    if not depth or rng.random() < 0.15:
        return rng.choice(leaves)
    form = rng.choice(
        [
            *("({} + {})", "({} - {})", "{}*{}", "{}*{}", "{}*{}", "{}/(1 + abs({}))"),
            *("min({}, {})", "max({}, {})", "abs({})**1.3", "tanh({})", "(1 - exp(-abs({})))"),
            *("cos({})", "({})**2"),
        ]
    )
    return form.format(*(random_body(rng, leaves, depth - 1) for _ in range(2)))


def random_reduction(rng, kinds, weights):
    """The text of a reduction over objects or pairs, or of a nested one.

    Each term has one of the `weights` of each of its objects as a factor.
    """
    of_one = ["dr[#]", "deta[#]", "dphi[#]", "eta[#]", "z[#]", "charge[#]", "0.7", "met/(30 GeV)"]
    own = [it.replace("#", "i") for it in of_one]
    both = [*own, *(it.replace("#", "j") for it in of_one)]
    both += ["dr[i,j]", "deta[j,i]", "dphi[i,j]"] * 6
    first, second = (rng.choice(weights).replace("#", index) for index in "ij")
    kind, shape = rng.choice(kinds), rng.randrange(3)
    if shape == 0:
        return f"{kind}({first}*{random_body(rng, own, 2)} for i in p)"
    term = f"{second}*{random_body(rng, both, 2)}"
    if shape == 1:
        return f"{kind}({first}*{term} for i, j in p)"
    inner = f"{rng.choice(kinds)}({term} for j in p)"
    return f"{kind}({first}*{inner}*{random_body(rng, [*own, inner], 1)} for i in p)"
