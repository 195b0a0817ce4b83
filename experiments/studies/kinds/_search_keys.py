"""The keys that every stage which searches for formulas takes."""

from pydantic import Field

from experiments.settings import Many, Settings


class SearchKeys(Settings):
    """As the options of `dcsr evolve` with these names."""

    population_size: int = Field(default=256, ge=4, le=100_000)
    operators: str | None = None
    vectors: bool = True
    constants: dict[str, str | float] = {}  # noqa: RUF012
    blocks: dict[str, str] = {}  # noqa: RUF012
    symmetric: list[tuple[str, str]] = []  # noqa: RUF012
    forbid: Many[str] = []  # noqa: RUF012
