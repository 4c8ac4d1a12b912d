"""An alias, until its one user imports the setting."""

from gpucx.data.settings import DATA_SETTINGS

HIGH_CARDINALITY = DATA_SETTINGS.max_one_hot_categories
