"""The container: an uncompressed `.npz` whose member `header` holds JSON as UTF-8 bytes."""

import json
import math
import os
import tokenize
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from fastclf import __version__
from fastclf.arrays import Array
from fastclf.atomic import replacing

FORMAT_VERSION = 2
PLAIN_KINDS = "biufmMSU"
_FORMAT = "fastclf model"
# What zipfile, NumPy's header parser and json raise between them on damaged bytes.
_DAMAGE = (zipfile.BadZipFile, EOFError, OSError, RuntimeError, SyntaxError, tokenize.TokenError, ValueError)


class ModelFileError(ValueError):
    """A file is not a model that this release can open."""

    def __init__(self, path: str | os.PathLike[str], problem: str) -> None:
        super().__init__(os.fspath(path), problem)

    def __str__(self) -> str:
        return ": ".join(self.args)


def damaged(path: str | os.PathLike[str], cause: object) -> ModelFileError:
    return ModelFileError(path, f"is a damaged model file ({cause}); copy or save it again")


def write_archive(
    path: str | os.PathLike[str], header: Mapping[str, object], arrays: Mapping[str, Array]
) -> None:
    stamp = {"format": _FORMAT, "version": FORMAT_VERSION, "written_by": __version__}
    text = json.dumps({**stamp, **header}, allow_nan=False)
    members: dict[str, Array] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **members)  # type: ignore[arg-type]
        file.flush()
        os.fsync(file.fileno())


def read_archive(path: str | os.PathLike[str]) -> tuple[dict[str, object], dict[str, Array]]:
    """The header and the arrays, which together take no more memory than the file's own size."""
    foreign = ModelFileError(path, "is not a fastclf model file; give one that `save` or `fastclf fit` wrote")
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise foreign
        try:
            with zipfile.ZipFile(file) as archive:
                if "header.npy" not in archive.namelist():
                    raise foreign
                if sum(each.compress_size for each in archive.infolist()) > file.seek(0, os.SEEK_END):
                    raise ValueError("its members claim more bytes than it has")
                header = json.loads(_read_member(archive, "header.npy").tobytes())
                if not isinstance(header, dict) or header.get("format") != _FORMAT:
                    raise foreign
                _check_version(path, header)
                names = [name for name in archive.namelist() if name != "header.npy"]
                return header, {name.removesuffix(".npy"): _read_member(archive, name) for name in names}
        except ModelFileError:
            raise
        except zipfile.BadZipFile as error:
            raise damaged(path, f"cut short or altered: {error}") from error
        except _DAMAGE as error:
            raise damaged(path, str(error) or "it ends too soon") from error


def _check_version(path: str | os.PathLike[str], header: dict[str, object]) -> None:
    version = header.get("version")
    if type(version) is not int or version < 1:
        raise ValueError("its header has no format version")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            path,
            f"has format version {version}, and fastclf {__version__} reads up to {FORMAT_VERSION}; "
            "upgrade fastclf",
        )


def _read_member(archive: zipfile.ZipFile, name: str) -> Array:
    member = archive.getinfo(name)
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name!r} has been compressed")
    with archive.open(member) as stream:
        _check_declared_size(stream, name, member.compress_size)
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _check_declared_size(stream: IO[bytes], name: str, size: int) -> None:
    """NumPy allocates whatever an array declares before it reads any of it."""
    if npy.read_magic(stream) != (1, 0):
        raise ValueError(f"{name!r} is not a plain array")
    shape, _, dtype = npy.read_array_header_1_0(stream)
    if dtype.kind not in PLAIN_KINDS or not dtype.itemsize:
        raise ValueError(f"{name!r} is not a plain array")
    if (declared := math.prod(shape) * dtype.itemsize) != (held := size - stream.tell()):
        raise ValueError(f"{name!r} declares {declared:,} bytes and holds {held:,}")
