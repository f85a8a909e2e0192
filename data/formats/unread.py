"""Names the files of an input folder that nothing has read."""

import collections
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import Problem

_REMEDIES = {
    "Save as JPEG or PNG": ".heic .heif .dng .raw .cr2 .cr3 .nef .arw .orf .rw2 .raf .exr .jp2 .jxl .psd",
    "Export as STEP or STL": ".igs .iges .sldprt .sldasm .ipt .iam .prt .asm .catpart .catproduct .x_t .x_b .sat .jt "
    ".f3d .fcstd .3dm .dwg .dxf .fbx .dae .blend .scad .wrl .off",
    "Unpack the archive": ".zip .7z .rar .tar .gz .tgz",
}
# What systems, exporters and our own stages leave beside the data, and which holds no part, photo or label.
_COMPANIONS = re.compile(
    r"(?i)thumbs\.db|desktop\.ini|(readme|licen[cs]e).*|.*\.cache|obj\.data|"
    r"(train|val|valid|validation|test|trainval|default|labelmap|label_studio_interface)\.txt|"
    r"(notes|gate|label_next|models_info|scene_(gt_info|camera)\w*)\.json"
)
_NAMES_SHOWN = 10


def unread_problems(files: Iterable[Path]) -> list[Problem]:
    """One for each file, or for each folder and suffix where there are many."""
    groups = collections.defaultdict(list)
    for file in files:
        if not _COMPANIONS.fullmatch(file.name) and "ImageSets" not in file.parts:
            groups[file.parent, file.suffix.lower()].append(file)
    problems = []
    for (folder, suffix), group in groups.items():
        remedy = "".join(f" {text}." for text, suffixes in _REMEDIES.items() if suffix in suffixes.split())
        if len(group) <= _NAMES_SHOWN:
            problems += [Problem(str(file), f"is skipped: such a file is not read here.{remedy}") for file in group]
        else:
            span = f"{len(group)} files, {group[0].name} to {group[-1].name}"
            problems.append(Problem(str(folder), f"has {span}, which are not read and are skipped.{remedy}"))
    return problems
