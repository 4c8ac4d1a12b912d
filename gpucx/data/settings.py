"""The thresholds and sample sizes that decide how a table is read, scaled and encoded."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DataSettings:
    """The tunable numbers of `gpucx.data`. A share is a fraction from 0 to 1."""

    # Recognising identifiers, free text and dates (`values.roles`).
    role_sample_cells: int = 200  # enough cells of a column to tell whether it is dates or text
    min_role_rows: int = 12  # in fewer rows, any column's cells may all differ by chance
    min_identifier_distinct_share: float = 0.9  # distinct values per row; allows a few duplicates
    min_named_id_distinct_share: float = 0.5  # under a name like "site_id"; fewer are categories
    min_code_share: float = 0.8  # of the cells must look like serial codes, such as "A17599"
    # The share of rows whose value occurs once estimates how many new rows will have an unseen
    # category (Good-Turing). From this share, a column of sentences is read as free text.
    min_text_singleton_share: float = 0.1
    min_sentence_words: int = 8  # cells with this median length are text, whatever their words
    min_phrase_words: int = 3  # shorter cells must be mostly lower case, unlike names and addresses

    # Words in a column of numbers (`values.numbers`). A few are mistakes, not categories.
    max_mistaken_words: int = 2
    max_mistaken_word_share: float = 0.05  # of the numeric cells, if that allows more
    max_numeric_categories: int = 12  # more distinct numbers than this are measurements

    # Telling class labels from a continuous target (`labels`).
    max_typical_classes: int = 30  # more distinct integers must look like class numbers or codes
    # Up to this many distinct labels need not repeat, and text ones are not parsed as amounts.
    max_unchecked_classes: int = 10
    # Class numbers must fill this share of 0..K or 1..K. It is not 1: a split loses rare classes.
    min_class_number_coverage: float = 0.9
    # Many integers are a quantity if this share of them occur only once. Class codes recur.
    min_continuous_singleton_share: float = 0.1

    # Telling copies of a row from rows that are equal by chance (`repeats`).
    max_untested_repeat_share: float = 0.01  # so few repeated rows are assumed to be copies
    # A row is very common if it fills this share of the table, or occurs this many times as often
    # as the median row.
    common_row_share: float = 0.05
    common_row_ratio: float = 10
    max_common_rows: int = 2  # more very common rows than this indicate oversampling
    min_chance_repeat_share: float = 0.5  # of the repeats must remain after shuffling each column

    # Scaling (`scaling`, `tails`).
    max_vector_weight: int = 64  # in columns, so that a long embedding does not drown out the rest
    bulk_share: float = 0.8  # of a column's rows form its bulk
    # A bulk narrower than this share of the range calls for compression. For comparison, the bulk
    # of a million normal values spans 1/4.
    min_bulk_width: float = 1 / 6
    # Half of the rows must also lie within this share of the range, unless it has a wide gap.
    max_densest_half_width: float = 1 / 8
    linear_core_share: float = 0.1  # the densest rows of a long-tailed column, kept linear
    max_tail_values: int = 2**14  # distinct values that a tail is fitted to, to bound host work

    # Free text (`derived.text`).
    max_texts: int = 20_000  # that the vocabulary and the projection are fitted to
    max_terms: int = 8000  # for each analyzer: the commonest that occur in two texts or more
    min_text_components: int = 16
    max_text_components: int = 384
    # With fewer, the projection would represent its training texts far better than new ones.
    texts_per_component: int = 4

    # One-hot encoding.
    max_one_hot_categories: int = 32  # beyond this, target encoding tells as much at less cost
    max_tree_one_hot_categories: int = 8  # beyond this, trees do better with target encoding
    max_encoder_categories: int = 1000  # `TableEncoder` keeps the commonest, to bound its output

    # Target encoding (`target_encoding`). Smoothing is a number of rows with the overall mean
    # target, which are added to every category.
    max_target_outputs: int = 16  # more classes are projected at random onto this many dimensions
    encoding_folds: int = 10  # so that out-of-fold means use nearly all the rows
    smoothing: float = 8  # for filters, measures, selectors and `TableEncoder`
    smoothing_grid: tuple[float, ...] = 1, 3, 10, 30, 100, 1000  # models choose by leave-one-out
    max_encoded_magnitude: float = 3  # or a column of mostly unique values would be scaled up a lot

    # The additive model, whose residuals the models' target encodings are fitted to.
    backfitting_rounds: int = 3
    backfitting_smoothing: float = 20
    additive_bins: int = 12  # quantile bins for a numeric column's effect
    # In a wider table, numeric columns are not fitted, target encoded or ranked, to save time.
    max_searched_columns: int = 100

    # Which columns the models target encode. For gains, see `TargetMeans.gain`: noise gives a few.
    min_category_gain: float = 4.0  # for a high-cardinality column
    min_value_gain: float = 20.0  # for the exact values of a numeric column
    max_unencoded_values: int = 20  # a model can tell so few distinct values apart by itself
    min_value_rows: int = 2  # rarer values share one encoding
    min_repeat_share: float = 0.02  # of the rows must repeat a value, unless one occurs four times
    merged_values: int = 8  # consecutive values, merged to test whether their order matters
    max_pair_columns: int = 12  # pairs are tried among the columns with the most categories
    min_pair_gain: float = 3.0  # over the two columns' separate encodings
    max_pair_outputs: int = 36  # for all pairs together; each has its mean targets and a count

    # Features for the SVM (`features`).
    max_encoding_rows: int = 100_000  # that target encodings are fitted to, which runs on the host
    # A category is common, so that one label hardly moves its mean, if it has enough independent
    # rows: in all, and expected outside the largest class.
    min_common_key_groups: int = 50
    min_common_key_minority_groups: int = 10
    min_indicator_share: float = 0.01  # of the rows, for an encoded category to be one-hot too
    # Of the targets' standard deviation. A weaker encoding is not scaled up to unit variance.
    min_encoding_deviation: float = 0.15
    min_rank_skewness: float = 0.8  # ranking a symmetric column would only blur its tails
    rank_sample_rows: int = 10_000
    rank_knots: int = 64  # of the piecewise linear rank transform, which a model saves


DATA_SETTINGS = DataSettings()
