"""`fastclf fit`."""

import ast
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import fastclf
from fastclf.atomic import replacing
from fastclf.cli.inputs import Files
from fastclf.cli.terminal import progress, tell
from fastclf.errors import shown
from fastclf.registry import NAMES_BY_OPTION
from fastclf.rows.file_labels import Labels, LabelsDifferError
from fastclf.rows.files import FileDataset, Roles, columns_of
from fastclf.rows.labels import require_two_classes
from fastclf.rows.suspect_text import SuspectTextError
from fastclf.spelling import appearance
from fastclf.tables import ColumnError, refuse_overwriting

_DECIMAL = re.compile(r"-?\d+[.,]\d+")
_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}


def fit_files(files: Files, roles: Roles, kind: str, settings: Sequence[str], output: Path) -> None:
    if output == Path("-"):
        raise ValueError("a model cannot go to standard output; give -o a file, such as model.npz")
    model = _estimator(kind, settings)
    with files.open(roles.names) as table:
        refuse_overwriting(output, table.paths)
        # Entered first, so that an output that cannot be written is known before a long fit.
        with replacing(output) as temporary, progress("fitting", table.size) as advance:
            columns, trusted = columns_of(table, roles)
            columns = replace(columns, allows_holes=model.__sklearn_tags__().input_tags.allow_nan)
            model.set_params(categorical_features=trusted or "from_dtype")
            try:
                _fit(
                    model, FileDataset(table, columns, roles, Labels.from_start(table, roles.label), advance)
                )
            except SuspectTextError as error:
                raise ColumnError(
                    f"{table.paths[0]}: {error.finding}; mend it, or give it to --categorical or to --drop"
                ) from None
            # Some estimators take one class, for scikit-learn's sake. In a whole file it is a mistake.
            require_two_classes(model.classes_)
            model.save(temporary)
    for name, values in [(roles.label, model.classes_), *model.categories_.items()]:
        _warn_of_twins(name, values)


def _fit(model: Any, data: FileDataset) -> None:
    try:
        model.fit(data, None)
    except LabelsDifferError:
        model.fit(replace(data, labels=Labels.from_all(data.table, data.roles.label, data.advance)), None)


def _estimator(kind: str, settings: Sequence[str]) -> Any:
    model = getattr(fastclf, NAMES_BY_OPTION[kind])()
    # --categorical stands for that one, and what is there for scikit-learn's programs mostly has no effect.
    left_out = {"categorical_features", *model._added_defaults} - {"alpha"}
    known = [name for name in model.get_params() if name not in left_out]
    if "random_state" in known:
        # The same command gives the same model.
        model.set_params(random_state=0)
    for setting in settings:
        name, equals, text = map(str.strip, setting.partition("="))
        if not equals or name not in known:
            raise ValueError(
                f"--set {shown(setting)} is not NAME=VALUE with one of {kind}'s {', '.join(known)}"
            )
        model.set_params(**{name: _value(text)})
    model._check_parameters()
    return model


def _value(text: str) -> Any:
    """A Python literal, or else the text itself, as `auto` is."""
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text)
    return _WORDS.get(text.lower(), text)


def _warn_of_twins(column: str, values: Iterable[object]) -> None:
    seen: dict[str, object] = {}
    for value in (value for value in values if value is not None):
        gist = unicodedata.normalize("NFKC", appearance(value)).casefold().rstrip(".")
        gist = gist.rstrip("0").rstrip(".,") if _DECIMAL.fullmatch(gist) else gist
        if (twin := seen.setdefault(gist, value)) is not value:
            tell(
                f"warning: column {shown(column)} holds both {shown(twin)} and {shown(value)}, which count "
                "as different; if they are one, spell them alike"
            )
            return
