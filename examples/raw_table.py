"""A raw table, with text columns and holes, fitted as it is. The customers are generated."""

import warnings

import numpy as np
import polars as pl

import fastclf

PLAN_EFFECTS = {"monthly": 1.0, "yearly": -0.3, "two-year": -1.2}


def customers(rows: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    plan, town = rng.choice(list(PLAN_EFFECTS), rows), rng.zipf(1.5, rows) % 3000
    income, has_told_income = rng.lognormal(10.5, 0.4, rows).round(-2), rng.random(rows) < 0.9
    logits = np.vectorize(PLAN_EFFECTS.get)(plan) + np.sin(town) - income / 40_000 + 0.8 * ~has_told_income
    return pl.DataFrame(
        {
            "plan": plan,
            "town": [f"town {number}" for number in town],
            "income": pl.Series(np.where(has_told_income, income, np.nan), nan_to_null=True),
            "churned": np.where(logits + rng.logistic(size=rows) > 0, "yes", "no"),
        }
    )


if __name__ == "__main__":
    train, new = customers(200_000, seed=0), customers(20_000, seed=1)
    print("A raw table of generated customers. The first run compiles the kernels, once.\n")
    for row in train.head(3).iter_rows(named=True):
        print(row)
    model = fastclf.LogisticRegression(missing="indicator").fit(train, "churned")
    print(f"\n{len(model.categories_['town']):,} towns, and these other coefficients:")
    for name, coef in zip(model.coef_names_, model.coef_[0], strict=True):
        if not name.startswith("town="):
            print(f"  {name:20}{coef:10.3g}")
    with warnings.catch_warnings(record=True, action="always") as caught:
        print(f"\nAccuracy on new customers: {model.score(new, 'churned'):.3f}")
    print(*(warning.message for warning in caught), end="\n\n")
