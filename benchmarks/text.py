"""Compare `train` with TF-IDF and logistic regression on tables that have free text.

    python -m benchmarks.text

Needs ../shared/data/text. Rewrites a table in docs/models.md.
"""

import time
import warnings
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common import check_target, print_table, publish
from gpucx.analysis import train

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "text"
# The file, the columns that the peer reads as text, and whether the others are used.
CASES = {
    "Bank questions": ("banking77", ["text"], False),
    "Wine reviews, the text alone": ("wine_reviews", ["description"], False),
    "Wine reviews, every column": ("wine_reviews", ["description"], True),
    "Salaries, with job titles": (
        "employee_salaries",
        ["employee_position_title", "division"],
        True,
    ),
}


def peer(X, texts, max_ngram, C):
    others = X.drop(columns=texts)
    numeric = others.select_dtypes("number").columns.tolist()
    columns = make_column_transformer(
        *((TfidfVectorizer(ngram_range=(1, max_ngram), sublinear_tf=True), name) for name in texts),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numeric),
        (OneHotEncoder(handle_unknown="ignore"), others.columns.drop(numeric).tolist()),
    )
    return make_pipeline(columns, LogisticRegression(C=C, max_iter=300))


def table_rows():
    for case, (name, texts, use_other_columns) in CASES.items():
        table = pd.read_csv(FOLDER / f"{name}.csv.gz")
        y = table.pop("label")
        X, X_test, y, y_test = train_test_split(
            table if use_other_columns else table[texts], y, stratify=y, random_state=0
        )
        start = time.perf_counter()
        model = train(X, y, goal="accuracy").model
        seconds = time.perf_counter() - start
        # The peer gets the best of four settings, chosen on the test rows themselves.
        best = max(
            peer(X, texts, max_ngram, C).fit(X, y).score(X_test, y_test)
            for max_ngram in (1, 2)
            for C in (3, 30)
        )
        ours = model.score(X_test, y_test)
        check_target(f"{case}: accuracy", ours, at_least=best - 0.02)
        yield case, f"{len(table):,}", f"{ours:.1%}", f"{best:.1%}", f"{seconds:.0f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = "Table", "Rows", "gpucx", "Logistic regression", "gpucx, s"
    publish("models.md", "text", print_table(header, table_rows()))
