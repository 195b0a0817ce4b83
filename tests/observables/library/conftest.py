import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import vector

PARTS = {"px": "px", "py": "py", "pz": "pz", "e": "E"}


def with_units(columns):
    table = pd.DataFrame(columns)
    table.attrs["units"] = {name: "GeV" for name in table if not name.endswith("pdgid")}
    return table


def as_lists(rows):
    return pd.arrays.ArrowExtensionArray(pa.array(rows, pa.list_(pa.float64())))


def list_columns(name, events):
    return {
        f"{name}_{ours}": as_lists([[getattr(one, theirs) for one in event] for event in events])
        for ours, theirs in PARTS.items()
    }


def table_of(objects):
    """A table from vector's arrays, with `met` and the jets as lists."""
    columns = {
        f"{name}_{ours}": getattr(momenta, theirs)
        for name, momenta in objects.items()
        if name != "met"
        for ours, theirs in PARTS.items()
    }
    jets = [objects[name] for name in ("j1", "j2", "j3", "b1", "b2")]
    for ours, theirs in PARTS.items():
        columns[f"jet_{ours}"] = as_lists(np.transpose([getattr(j, theirs) for j in jets]).tolist())
    return with_units(columns | {"met_x": objects["met"].px, "met_y": objects["met"].py})


@pytest.fixture(scope="session")
def objects():
    """200 events of independent random objects, as vector's arrays."""
    random = np.random.default_rng(1)
    return {
        name: vector.array(
            {
                "pt": 10 + random.exponential(40, 200),
                "eta": random.uniform(-2.5, 2.5, 200) * (name != "met"),
                "phi": random.uniform(-np.pi, np.pi, 200),
                "mass": random.uniform(4, 15, 200) * (name[0] in "bj"),
            }
        ).to_xyzt()
        for name in ("l1", "l2", "a1", "a2", "b1", "b2", "j1", "j2", "j3", "met")
    }


@pytest.fixture(scope="session")
def make_table():
    return table_of


@pytest.fixture
def table(objects):
    return table_of(objects)


@pytest.fixture(scope="session")
def showers():
    """Events of (pdgid, momentum) pairs and their B hadrons: two b sprays, a harder light one,
    two muons, a neutrino and soft pions. The first spray of each event straddles φ = π.
    """
    random = np.random.default_rng(2)

    def particle(pt, eta, phi, mass=0.14):
        return vector.obj(pt=pt, eta=eta, phi=phi, mass=mass).to_xyzt()

    events = []
    for _ in range(12):
        axes = [(random.uniform(-1.5, 1.5), phi) for phi in (np.pi, 1.3, -1.2)]
        final = [
            (211, particle(pt * share, *random.normal(axis, 0.05 / share**0.4)))
            for axis, pt in zip(axes, (90, 50, 150), strict=True)
            for share in random.dirichlet(np.full(15, 0.4)) + 1e-3
        ]
        final += [
            (-211, particle(random.exponential(0.4), *random.uniform(-3, 3, 2))) for _ in range(40)
        ]
        final += [(13, particle(70, 2.4, 0.1, 0.106)), (-13, particle(40, -2.4, 0.1, 0.106))]
        final += [(14, particle(30, *axes[0], 0.0))]
        events.append((final, [particle(40, *axis, 5.3) for axis in axes[:2]]))
    return events


def table_of_showers(events):
    return with_units(
        list_columns("particle", [[one for _, one in final] for final, _ in events])
        | {"particle_pdgid": as_lists([[kind for kind, _ in final] for final, _ in events])}
        | list_columns("bhadron", [hadrons for _, hadrons in events])
    )


@pytest.fixture(scope="session")
def make_particles():
    pytest.importorskip("fastjet")
    return table_of_showers


@pytest.fixture
def particles(showers, make_particles):
    return make_particles(showers)
