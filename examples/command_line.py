"""A file fitted, scored and evaluated through the `fastclf` command. The files stay in build/demo."""

import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
from sklearn.datasets import load_breast_cancer

FOLDER = Path("build/demo")


def write_tables() -> None:
    tumours = load_breast_cancer()
    table = pl.DataFrame(tumours.data, tumours.feature_names.tolist())
    table = table.with_columns(diagnosis=tumours.target_names[tumours.target]).with_row_index("sample")
    is_new = pl.col("sample") % 4 == 0
    table.filter(~is_new).write_csv(FOLDER / "train.csv")
    table.filter(is_new).write_csv(FOLDER / "new.csv")


def fastclf(arguments: str) -> None:
    print(f"\n$ fastclf {arguments}", flush=True)
    subprocess.run([sys.executable, "-m", "fastclf", *shlex.split(arguments)], cwd=FOLDER, check=True)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    write_tables()
    print(f"\nThe same table as files, in {FOLDER}")
    fastclf("fit train.csv --label diagnosis --drop sample --model logistic -o model.npz")
    fastclf("score model.npz new.csv --keep sample -o scores.csv")
    print(*(FOLDER / "scores.csv").read_text().splitlines()[:4], "...", sep="\n")
    fastclf("evaluate model.npz new.csv --plot report.png")
