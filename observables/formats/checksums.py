"""An RNTuple's checksums, of which uproot tests none of the pages' or of the page lists'.

The format stores an XXH3 hash after the anchor, at the end of each envelope (header, footer and
page list) and, unless its writer chose otherwise, after each page.
"""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import xxhash

from observables.formats.source import FileError

CHECKSUM_BYTES = 8


def verify_rntuple(path: Path, ntuple: Any) -> None:
    """Test the envelopes now, and from here on each page as it is read.

    uproot has tested the anchor in opening the RNTuple.
    """
    source, read_page = ntuple.file.source, ntuple.read_page

    def require_sound(part: str, content: Any) -> None:
        stored = int.from_bytes(bytes(content[-CHECKSUM_BYTES:]), "little")
        if xxhash.xxh3_64_intdigest(content[:-CHECKSUM_BYTES]) != stored:
            raise FileError(f"{path} is damaged: {part} fails its checksum; copy the file again")

    def envelope(offset: int, size: int, unpacked_size: int) -> Any:
        place = SimpleNamespace(offset=offset, num_bytes=size)
        return ntuple.read_locator(place, unpacked_size)[0].raw_data

    for part in ("Header", "Footer"):
        place = (ntuple.member(f"{key}{part}") for key in ("fSeek", "fNBytes", "fLen"))
        require_sound(f"its {part.lower()}", envelope(*place))
    for link in (group.page_list_link for group in ntuple.footer.cluster_group_records):
        content = envelope(link.locator.offset, link.locator.num_bytes, link.env_uncomp_size)
        require_sound("its list of pages", content)

    def read_sound_page(destination: Any, cluster: int, column: int, page: int, *rest: Any) -> None:
        described = ntuple.page_link_list[cluster][column].pages[page]
        if described.has_checksum:
            start, size = described.locator.offset, described.locator.num_bytes
            field = ntuple.field_records[ntuple.column_records[column].field_id].field_name
            content = source.chunk(start, start + size + CHECKSUM_BYTES).raw_data
            require_sound(f"a page of {field!r}", content)
        read_page(destination, cluster, column, page, *rest)

    # uproot has no hook for this, and testing all pages first would read every column.
    ntuple.read_page = read_sound_page
