"""Whatever takes `random_state` takes every kind of seed, and equal seeds give equal answers."""

import numpy as np
import pytest

import gpucx
from gpucx.bench import synthetic
from gpucx.filters import CF, CVCF, EF, INFFC, IPF

X, y = synthetic(80, 4)
JOBS = {
    **{
        kind.__name__: lambda seed, kind=kind: kind(random_state=seed).fit(X, y).noise_score_
        for kind in (CF, CVCF, EF, INFFC, IPF)
    },
    "profile": lambda seed: gpucx.complexity.profile(X, y, random_state=seed)["N4"],
    "advise": lambda seed: gpucx.efficacy.advise(X, y, random_state=seed).best,
    "audit": lambda seed: gpucx.audit(X, y, random_state=seed).rows.chance_wrong,
    "measure": lambda seed: gpucx.efficacy.measure(X, y, "ENN", random_state=seed).filtered,
    "TunedSVC": lambda seed: gpucx.svm.TunedSVC(random_state=seed).fit(X, y).dual_coef_,
    "BayesErrorSelector": lambda seed: (
        gpucx.selection.BayesErrorSelector(max_samples=40, random_state=seed).fit(X, y).errors_
    ),
    "analyze": lambda seed: gpucx.analyze(X, y, random_state=seed).test.confusion,
    "label noise": lambda seed: gpucx.data.add_label_noise(y, 0.2, random_state=seed),
    "feature noise": lambda seed: gpucx.data.add_feature_noise(X, 0.2, random_state=seed),
}


@pytest.mark.parametrize("name", JOBS)
def test_every_kind_of_seed(name, held_out):
    job = JOBS[name]
    assert np.array_equal(job(np.random.default_rng(5)), job(5))
    assert np.array_equal(job(np.random.RandomState(5)), job(np.random.RandomState(5)))
    with pytest.raises(ValueError, match="random_state must be"):
        job(-1)
