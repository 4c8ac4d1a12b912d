"""Target encoding: replacing a category with the mean target of the training rows that have it.

It gives a column of thousands of categories a few numeric columns, where one-hot encoding would
exhaust memory. The same is done for the exact values of a numeric column, and for the categories of
a pair of columns. A *key* is any of these three things.

    means              the smoothed mean target of each key, and ways to leave a row's label out
    high_cardinality   the plain encoder, for filters, measures, selectors and `TableEncoder`
    search             the models' encoder, which chooses its columns and tunes its smoothing
    additive           the additive model, to whose residuals `search` fits its encodings
    lookups            fitted encodings of exact values and of pairs, as a model applies them

A training row's own label must not leak into its encoding. For a smooth model, out-of-fold means
prevent that. Trees can recover a fold's labels from those, so they get CatBoost's ordered means.

References: Micci-Barreca (2001), A preprocessing scheme for high-cardinality categorical
attributes. Prokhorenkova and others (2018), CatBoost: unbiased boosting with categorical features.
"""

from gpucx.data.target_encoding.means import class_vectors

__all__ = ["class_vectors"]
