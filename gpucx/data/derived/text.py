"""Deriving a vector from free text, by latent semantic analysis.

The TF-IDF weights of word n-grams and of character n-grams are projected by a truncated SVD. A
*recipe* is a small fitted transformer that derives columns from one source column.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gpucx.backends.arrays import batch_slices
from gpucx.backends.threads import one_blas_thread
from gpucx.data.settings import DATA_SETTINGS, DataSettings
from gpucx.data.vectors import component_names
from gpucx.progress import track

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_TOKEN_PATTERN = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
# Options for `TfidfVectorizer`, on which saved models depend. Words and pairs of words carry the
# meaning, and character n-grams still match after a typo or an inflection.
_ANALYZERS: dict[str, dict[str, Any]] = {
    "words": {"ngram_range": (1, 2), "token_pattern": _TOKEN_PATTERN},
    "letters": {"analyzer": "char_wb", "ngram_range": (4, 4)},
}
_TEXTS_PER_BATCH = 5000  # bounds the memory for TF-IDF weights


@dataclass(frozen=True, eq=False)
class TextProjection:
    """The recipe for a text column. It gives a unit vector, or zeros if no term is known."""

    kind: ClassVar[str] = "text"

    terms: dict[str, list[str]]  # the vocabulary of each analyzer
    idf: NDArray[np.float64]  # (n_terms,) over all the analyzers, in order
    projection: NDArray[np.float16]  # (n_terms, n_components); half precision keeps a model small

    @classmethod
    def fit(cls, column: pd.Series, settings: DataSettings = DATA_SETTINGS) -> Self | None:
        """Fit to a column's distinct texts. Returns None if no term occurs in two of them."""
        from sklearn.utils.extmath import randomized_svd

        _, texts = _factorize_texts(column)
        # Sorting first makes the sample independent of the row order.
        texts = np.random.default_rng(0).permutation(np.sort(texts))[: settings.max_texts]
        vectorizers = {}
        blocks = []
        for name in track(_ANALYZERS, len(_ANALYZERS), "Counting terms"):
            vectorizer = _make_vectorizer(name, min_df=2, max_features=settings.max_terms)
            with suppress(ValueError):  # the vocabulary is empty
                blocks.append(vectorizer.fit_transform(texts))
                vectorizers[name] = vectorizer
        if not vectorizers:
            return None
        tfidf = sparse.hstack(blocks, "csr")
        n_components = max(len(texts) // settings.texts_per_component, settings.min_text_components)
        n_components = min(n_components, settings.max_text_components, *tfidf.shape)
        with one_blas_thread():  # so that rounding does not depend on the number of threads
            _, _, components = randomized_svd(tfidf, n_components, n_iter=2, random_state=0)
        return cls(
            {name: fitted.get_feature_names_out().tolist() for name, fitted in vectorizers.items()},
            np.concatenate([fitted.idf_ for fitted in vectorizers.values()]).astype(np.float64),
            np.ascontiguousarray(components.T, np.float16),
        )

    def names(self, source: str) -> list[str]:
        return component_names(source, self.projection.shape[1])

    def categories(self) -> list[list[str | None]]:
        return [[]] * self.projection.shape[1]  # every component is numeric

    def transform(self, column: pd.Series) -> NDArray[np.float32]:
        """Each text's vector, (n_rows, n_components), with NaN where it is missing or blank."""
        codes, texts = _factorize_texts(column)
        # The extra row of NaN is for the code -1.
        vectors = np.full((len(texts) + 1, self.projection.shape[1]), np.nan, np.float32)
        batches = batch_slices(len(texts), _TEXTS_PER_BATCH)
        for batch in track(batches, len(batches), "Reading text"):
            blocks = [vectorizer.transform(texts[batch]) for vectorizer in self._vectorizers]
            projected = sparse.hstack(blocks, "csr") @ self._projection32
            lengths = np.linalg.norm(projected, axis=1, keepdims=True)
            vectors[batch] = projected / np.where(lengths > 0, lengths, 1)
        return vectors[codes]

    def saved(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        """The JSON header and the arrays to save with a model."""
        return {"terms": self.terms}, {"idf": self.idf, "projection": self.projection}

    @classmethod
    def loaded(cls, header: Any, arrays: dict[str, NDArray]) -> Self:
        """Rebuild what `saved` gave. Raises an error if the terms and the arrays do not agree."""
        terms = {name: list(map(str, header["terms"][name])) for name in header["terms"]}
        idf = arrays["idf"].reshape(sum(map(len, terms.values())))
        recipe = cls(terms, idf, arrays["projection"].reshape(len(idf), -1))
        is_finite = np.isfinite(idf).all() and np.isfinite(recipe._projection32).all()
        if not (recipe._vectorizers and is_finite):
            raise ValueError("The saved encoding of a text column is not valid.")
        return recipe

    @cached_property
    def _vectorizers(self) -> list[Any]:
        """Fitted vectorizers, rebuilt from `terms` and `idf`."""
        ends = np.cumsum([len(terms) for terms in self.terms.values()])
        vectorizers = [_make_vectorizer(name, vocabulary=self.terms[name]) for name in self.terms]
        for vectorizer, idf in zip(vectorizers, np.split(self.idf, ends[:-1]), strict=True):
            vectorizer.idf_ = idf.astype(np.float32)
        return vectorizers

    @cached_property
    def _projection32(self) -> NDArray[np.float32]:
        return self.projection.astype(np.float32)


def stripped_texts(column: pd.Series) -> NDArray[np.object_]:
    """Each cell as stripped text, or None if it is missing or blank."""
    codes, texts = _factorize_texts(column)
    return np.append(texts, np.array([None]))[codes]


def _factorize_texts(column: pd.Series) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    """Each row's index among the distinct texts (-1 if missing or blank), and those texts."""
    text = column.astype("string").str.strip()
    codes, texts = pd.factorize(text.mask(text == ""))
    return codes, texts.to_numpy(object)


def _make_vectorizer(analyzer: str, **options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **_ANALYZERS[analyzer], **options)
