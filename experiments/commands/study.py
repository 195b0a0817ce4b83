"""`dcsr study`."""

from pathlib import Path
from typing import Annotated

from dcsr.tables.files import note_input
from experiments.commands.flags import command
from experiments.commands.options import CachedWorkOptions
from experiments.samples.reading import Flag, Several
from experiments.store.output import output_file, write_bytes
from experiments.studies import built_in, check_study, run_study
from experiments.studies.loading import Size, study_file
from experiments.studies.parsing import parse


@command
def study(
    name: str | None = None,
    /,
    *,
    out: Path | None = None,
    quick: Annotated[bool, Flag] = False,
    tiny: Annotated[bool, Flag] = False,
    check: Annotated[bool, Flag] = False,
    copy: Path | None = None,
    rerun: Annotated[list[str] | None, Several] = None,
    work: CachedWorkOptions,
    overwrite: Annotated[bool, Flag] = False,
) -> None:
    """Run a study, or list the built-in ones. Run again to continue after a stop or an edit.

    Parameters
    ----------
    name
        A built-in study, or a TOML file.
    out
        The folder for report.html, results.json and the figures.
    quick
        Use the study's quick size, which takes minutes.
    tiny
        Use its tiny size, which only shows that it runs.
    check
        Check the keys, files, columns and names, and run nothing.
    copy
        Write the study's file here, to edit it, and run nothing.
    rerun
        Stages to compute again even if they are cached. Those that use them follow.
    overwrite
        Replace earlier results in --out, or the file of --copy.
    """
    if quick and tiny:
        raise ValueError("give --quick or --tiny, not both")
    size: Size = "quick" if quick else "tiny" if tiny else "full"
    if name is None:
        if out or copy or check:
            raise ValueError(f"name a study file, or one of {', '.join(built_in())}")
        for known, path in built_in().items():
            print(f"{known:18}{parse(path)[1]['title']}")
    elif copy:
        if out or check:
            raise ValueError("--copy runs nothing, so it takes neither --out nor --check")
        with output_file(copy, overwrite, "copy"):
            note_input(original := study_file(name))
            write_bytes(copy, original.read_bytes())
        print(f"Wrote {copy}")
    elif check:
        checked = check_study(name, size=size, cache=work.cache)
        print(f"{checked.path.name} is valid at its {size} size")
        print(
            f"Samples: {', '.join(checked.samples) or 'none'}\nStages: {', '.join(checked.stages)}"
        )
    elif out is None:
        raise ValueError("name the folder to write, as in --out results; or pass --check or --copy")
    else:
        options = work.model_dump(include={"jobs", "cache"})
        with work.on_scheduler(), work.rendering_figures():
            results = run_study(
                name, out, size=size, overwrite=overwrite, rerun=rerun or (), **options
            )
        for claim, verdict in results.verdicts.items():
            print(f"{verdict.capitalize()}: {claim}")
        print(f"Wrote {results.report}")
