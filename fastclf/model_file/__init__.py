"""A fitted model as one `.npz` file of plain arrays and a JSON header, read without scikit-learn."""

from fastclf.model_file.archive import FORMAT_VERSION, ModelFileError
from fastclf.model_file.schema import ESTIMATORS, SavedModel, read_model, write_model

__all__ = ["ESTIMATORS", "FORMAT_VERSION", "ModelFileError", "SavedModel", "read_model", "write_model"]
