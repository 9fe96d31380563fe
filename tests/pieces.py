"""A data set in several batches, which counts its passes."""

import pickle
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from fastclf.rows.labelled import Dataset


class Pieces(Dataset):
    """Batches that are given each measure by pickle, as a cluster's are."""

    real = np.float64

    def __init__(self, batches):
        self.batches = [replace(batch, number=number) for number, batch in enumerate(batches)]
        self.columns, self.n_passes = batches[0].columns, 0

    def total(self, measure):
        self.n_passes += 1
        return reduce(add, map(pickle.loads(pickle.dumps(measure)), self.batches))

    def mixed(self, random):
        raise NotImplementedError
