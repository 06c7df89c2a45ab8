"""A run set against the plain loop."""

from itertools import product

from numpy.testing import assert_allclose

import plain
import selfprobe
import tiny


def compare(module, model, protocol="localize", layers=None, site=("both",), **options):
    """`layers` maps each label to its layers. `module` must have the weights of `model`, and no nnsight on it."""
    options, layers = {"model": model, "trials": 4} | options, layers or {"all": None}
    sites = [site] if isinstance(site, str) else list(site)
    cube = selfprobe.run(protocol, strength=[0, 0.5], layer=list(layers), site=sites, **options)
    trials = list(selfprobe.trials(protocol, **options))
    same = {name: options[name] for name in ("seed", "noise_scale") if name in options}
    for condition in cube.condition.values:
        some = [one for one in trials if one["condition"] == condition]
        clean = plain.option_logprobs(module, some, 0)
        for label, one in product(layers, sites):
            cell = {"layer": label, "condition": condition} | ({"site": one} if len(sites) > 1 else {})
            got = cube.logprob.sel(cell)[0, :, : len(some), : clean.shape[1]]
            edited = plain.option_logprobs(module, some, 0.5, layers[label], one, **same)
            assert_allclose(got, [clean, edited], atol=1e-4, rtol=0, err_msg=str(cell))
    moved = abs(cube.logprob.diff("strength")).max(["condition", "trial", "option"])
    assert (moved > 2e-3).all(), "each edit must matter, or the comparison proves nothing"
    assert min(len(one["token_ids"]) for one in trials) > 2 * tiny.WINDOW
    return cube
