"""Free text is learned from; names and codes are not."""

import pickle
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import gpucx
from gpucx.analysis import Model, analyze, train
from gpucx.data.derived import TextProjection
from gpucx.data.schema import Schema
from gpucx.selection import MRMR
from gpucx.svm import TunedSVC

TOPICS = {
    "billing": "invoice charged refund payment receipt overcharged",
    "delivery": "parcel courier late tracking shipment arrived",
    "login": "password locked reset account username authenticator",
}
FILLER = "please my the help with was again today thanks very our could you it has been"


def tickets(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(list(TOPICS), rows)
    words = [[*rng.choice(TOPICS[one].split(), 3), *rng.choice(FILLER.split(), 7)] for one in y]
    text = [" ".join(rng.permutation(row)) for row in words]
    return pd.DataFrame({"message": text, "age": rng.integers(18, 80, rows)}), pd.Series(y)


X, Y = tickets(300)
NEW, NEW_Y = tickets(100, seed=1)


@pytest.mark.parametrize(
    ("spelling", "reason"),
    [
        ("where is my order {}", "text"),
        ("我的包裹还没有送到请帮我查询{}", "text"),
        ("Braund{}, Mr. Owen Harris", "identifier"),
        ("{} High Street, Springfield", "identifier"),
        ("AB-{}-XY", "identifier"),
    ],
)
def test_phrases_are_text_but_names_and_codes_are_not(spelling, reason):
    frame = pd.DataFrame({"cell": [spelling.format(n) for n in range(100, 150)], "x": 0.5})
    assert Schema.infer(frame).left_out[0] == reason


def test_a_few_long_answers_stay_categories():
    answers = X.message[np.arange(300) % 20].to_numpy()
    assert Schema.infer(pd.DataFrame({"answer": answers})).nominal.all()


def test_the_vectors_keep_the_texts_similarities_whatever_the_row_order():
    fitted = TextProjection.fit(X.message)
    again = TextProjection.fit(X.message[::-1])
    vectors = fitted.transform(NEW.message)
    assert (vectors == again.transform(NEW.message)).all()
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-6)
    nearest = (vectors @ fitted.transform(X.message).T).argmax(axis=1)
    assert np.mean(Y[nearest].to_numpy() == NEW_Y) > 0.9
    odd = fitted.transform(pd.Series([None, " ", "zzzzzz"]))
    assert (np.isnan(odd[:2]).all(), odd[2].any()) == (True, False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [["message"], ["message", "age"]])
def test_a_saved_model_reads_text(columns):
    model = train(X[columns], Y).model
    model.save(file := BytesIO())
    loaded = Model.load(file)
    assert sorted(loaded.columns) == sorted(columns)
    assert (loaded.predict_proba(NEW) == model.predict_proba(NEW)).all()
    assert loaded.score(NEW, NEW_Y) > 0.97
    assert loaded.predict({"message": "pasword resett", "age": 30}).tolist() == ["login"]
    assert loaded.explain(NEW[:5]).idxmax(axis=1).tolist() == ["message"] * 5
    assert loaded.trained_on(pd.concat([X[:3], NEW[:3]])).tolist() == [True] * 3 + [False] * 3
    with pytest.raises(ValueError, match=r"empty here: 'message'\."):
        loaded.predict(NEW.assign(message=None))


def test_a_test_table_and_the_tuned_svm_read_text_too():
    assert analyze(X, Y, test=(NEW.iloc[:, ::-1], NEW_Y), model="svm").test.accuracy > 0.97
    svm = pickle.loads(pickle.dumps(TunedSVC().fit(X, Y)))
    assert (svm.feature_names_in_.tolist(), len(svm.column_weights_)) == (["message", "age"], 2)
    assert svm.score(NEW, NEW_Y) > 0.97


def test_a_selector_leaves_text_out():
    with pytest.warns(UserWarning, match=r"Not learned from \(text\): 'message'"):
        assert MRMR(1).fit_transform(X, Y).columns.tolist() == ["age"]


def test_suspects_and_their_neighbours_show_their_text_as_text():
    table = X.assign(embedding=list(np.eye(3)[pd.factorize(Y)[0]] + X.age.to_numpy()[:, None] / 99))
    table.loc[7, "message"] += " <script>"
    result = gpucx.audit(table, Y.where(Y.index != 7, next(one for one in TOPICS if one != Y[7])))
    (suspect,) = result.suspects
    assert (suspect.row, suspect.text) == (7, {"message": table.message[7]})
    assert all(near.text == {"message": X.message[near.row]} for near in suspect.neighbors)
    assert f"{X.message[7]} &lt;script&gt;" in result.to_html()


def test_it_is_within_two_points_of_logistic_regression_on_real_questions(shared):
    table = pd.read_csv(shared / "data/text/banking77.csv.gz")
    table = table[table.label.isin(table.label.unique()[:20])].sample(frac=1, random_state=0)
    known = table[:2000]
    new = table[2000:]
    peer = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=10, max_iter=300))
    model = train(known[["text"]], known.label, goal="accuracy", model="svm").model
    assert (
        model.score(new, new.label)
        > peer.fit(known.text, known.label).score(new.text, new.label) - 0.02
    )
