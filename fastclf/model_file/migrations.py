"""Bringing the contents of an earlier format up to the present one."""

from fastclf.model_file.contents import Contents


def migrate(contents: Contents) -> None:
    if contents.header["version"] == 1:
        _from_version_1(contents)


def _from_version_1(contents: Contents) -> None:
    """Levels were texts by column name, and an unseen one was an error.

    Naive Bayes took each for a number.
    """
    names, levels = contents.optional("column_names", list) or [], contents.value("levels", dict)
    if not all(name in names for name in levels):
        raise ValueError("its header's levels do not fit its columns")
    contents.header["categorical"] = [
        {"column": at, "ordered": False, "levels": levels[name]}
        for at, name in enumerate(names)
        if name in levels
    ]
    contents.put(refuses_unseen=True, marked=[], counts_levels=False)
    if levels:
        added = {"categorical_features": list(levels), "unseen": "error"}
        contents.put(parameters=contents.value("parameters", dict) | added)
