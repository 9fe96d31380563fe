"""A fitted model as one `.npz` file of plain arrays and a JSON header, read without Numba or scikit-learn."""

from fastclf.model_file.archive import FORMAT_VERSION, ModelFileError
from fastclf.model_file.saved_model import SavedModel, read_model, write_model

__all__ = ["FORMAT_VERSION", "ModelFileError", "SavedModel", "read_model", "write_model"]
