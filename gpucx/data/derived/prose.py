"""Free text as a vector: TF-IDF of words and of letters, projected by a truncated SVD."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gpucx.backends.arrays import spans
from gpucx.backends.threads import one_blas_thread
from gpucx.data.vectors import component_names
from gpucx.progress import track

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
# Words and their pairs carry the meaning; runs of letters survive typos and inflections.
_ANALYZERS: dict[str, dict[str, Any]] = {
    "words": {"ngram_range": (1, 2), "token_pattern": _WORD},
    "letters": {"analyzer": "char_wb", "ngram_range": (4, 4)},
}
_BATCH_TEXTS = 5000


@dataclass(frozen=True)
class TextSettings:
    """The numbers that shape a text's vector."""

    most_texts: int = 20_000  # that the terms and the projection are learned from
    most_terms: int = 8000  # of each analyzer: the commonest that occur in two texts or more
    components: tuple[int, int] = 16, 384  # the least and the most
    # With fewer, the projection would keep far more of its own texts than of new ones.
    texts_per_component: int = 4


_SETTINGS = TextSettings()


@dataclass(frozen=True, eq=False)
class TextProjection:
    """A text becomes a vector of length 1, or of zeros if it has no known term."""

    kind: ClassVar[str] = "text"

    terms: dict[str, list[str]]  # by analyzer
    idf: NDArray[np.float64]  # of all the terms
    projection: NDArray[np.float16]  # (terms, components); half precision keeps a model small

    @classmethod
    def fit(cls, column: pd.Series, settings: TextSettings = _SETTINGS) -> Self | None:
        """None if no term recurs. It reads no labels, and row order makes no difference."""
        from sklearn.utils.extmath import randomized_svd

        texts = np.random.default_rng(0).permutation(np.sort(_distinct(column)[1]))
        texts = texts[: settings.most_texts]
        fitted, weights = {}, []
        for name in track(_ANALYZERS, len(_ANALYZERS), "Counting terms"):
            vectorizer = _vectorizer(name, min_df=2, max_features=settings.most_terms)
            with suppress(ValueError):  # no term recurs
                weights.append(vectorizer.fit_transform(texts))
                fitted[name] = vectorizer
        if not fitted:
            return None
        matrix = sparse.hstack(weights, "csr")
        size = int(np.clip(len(texts) // settings.texts_per_component, *settings.components))
        with one_blas_thread():  # so that no rounding depends on the number of threads
            axes = randomized_svd(matrix, min(size, *matrix.shape), n_iter=2, random_state=0)[2]
        return cls(
            {name: own.get_feature_names_out().tolist() for name, own in fitted.items()},
            np.concatenate([own.idf_ for own in fitted.values()]).astype(np.float64),
            np.ascontiguousarray(axes.T, np.float16),
        )

    def names(self, source: str) -> list[str]:
        return component_names(source, self.projection.shape[1])

    def categories(self) -> list[list[str | None]]:
        return [[]] * self.projection.shape[1]

    def cells(self, column: pd.Series) -> NDArray[np.float32]:
        """(n, components), and NaN where the text is missing or blank."""
        codes, texts = _distinct(column)
        vectors = np.full((len(texts) + 1, self.projection.shape[1]), np.nan, np.float32)
        batches = spans(len(texts), _BATCH_TEXTS)
        for batch in track(batches, len(batches), "Reading text"):
            weights = sparse.hstack(
                [own.transform(texts[batch]) for own in self._vectorizers], "csr"
            )
            projected = weights @ self._axes
            lengths = np.linalg.norm(projected, axis=1, keepdims=True)
            vectors[batch] = projected / np.where(lengths > 0, lengths, 1)
        return vectors[codes]

    def saved(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        return {"terms": self.terms}, {"idf": self.idf, "projection": self.projection}

    @classmethod
    def loaded(cls, header: Any, arrays: dict[str, NDArray]) -> Self:
        """Raises an error if the parts do not fit together."""
        terms = {name: list(map(str, header["terms"][name])) for name in header["terms"]}
        idf = arrays["idf"].reshape(sum(map(len, terms.values())))
        found = cls(terms, idf, arrays["projection"].reshape(len(idf), -1))
        if not (found._vectorizers and np.isfinite(idf).all() and np.isfinite(found._axes).all()):
            raise ValueError("A text's projection is not valid.")
        return found

    @cached_property
    def _vectorizers(self) -> list[Any]:
        ends = np.cumsum([len(own) for own in self.terms.values()])
        vectorizers = [_vectorizer(name, vocabulary=own) for name, own in self.terms.items()]
        for vectorizer, idf in zip(vectorizers, np.split(self.idf, ends[:-1]), strict=True):
            vectorizer.idf_ = idf.astype(np.float32)
        return vectorizers

    @cached_property
    def _axes(self) -> NDArray[np.float32]:
        return self.projection.astype(np.float32)


def as_texts(column: pd.Series) -> NDArray[np.object_]:
    """Each cell as text, or None."""
    codes, texts = _distinct(column)
    return np.append(texts, np.array([None]))[codes]


def _distinct(column: pd.Series) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    """Each row's index among the different texts, which is -1 if it has none; and those texts."""
    text = column.astype("string").str.strip()
    codes, texts = pd.factorize(text.mask(text == ""))
    return codes, texts.to_numpy(object)


def _vectorizer(analyzer: str, **options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **_ANALYZERS[analyzer], **options)
