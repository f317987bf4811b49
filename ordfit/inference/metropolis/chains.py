"""Independence Metropolis chains (Tierney 1994).

No proposal depends on a chain's state, so the posterior is evaluated at all of them in one pass over the
data. A chain then moves to each proposal with probability min(1, its weight / the current state's), where a
weight is the posterior's density over the proposal's.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ordfit.arrays import Floats, Ints, Map, chunks
from ordfit.inference.diagnostics import psis
from ordfit.inference.metropolis.pilot import Pilot, Unsuited
from ordfit.inference.posterior.draws import Posterior, RunLength
from ordfit.inference.posterior.user_units import TermDraws, posterior_of

# In units of the mean weight. Pareto k knows no scale, and is often high for weights that are all but equal.
_HARMLESS_WEIGHT = 2.5


def run_chains(pilot: Pilot, length: RunLength, random: np.random.Generator, parallel_map: Map) -> Posterior:
    """Raises Unsuited if the weights have a heavy tail, which R-hat and the ESS can fail to show."""
    target, proposal = pilot.target, pilot.proposal
    proposed = target(proposal.draw(length.chains * length.draws, random), random, parallel_map)
    log_weights = proposed.log_density - proposal.log_density(proposed.points)
    pareto_k, largest = psis.pareto_k(log_weights), len(log_weights) * softmax(log_weights).max()
    if pareto_k > psis.k_threshold(len(log_weights)) and largest > _HARMLESS_WEIGHT:
        raise Unsuited("The importance weights of the proposals have a heavy tail.")

    # Each chain starts at a point resampled from the pilot, which is near enough a draw to need no warm-up.
    starts = random.choice(len(pilot.weights), length.chains, p=pilot.weights)
    firsts = slice(0, None, length.draws)
    points, log_density, effects = proposed.points, proposed.log_density, proposed.effects
    points[firsts], log_density[firsts] = pilot.sample.points[starts], pilot.sample.log_density[starts]
    log_weights = (log_density - proposal.log_density(points)).reshape(length.chains, -1)
    states, acceptance = _states(log_weights, random)

    values, term_draws = target.coordinates.values(points[states]), []
    if effects is not None and pilot.sample.effects is not None:
        effects[..., firsts] = pilot.sample.effects[..., starts]
        for some in chunks(len(effects), effects[0].size):
            effects[some] = effects[some].take(states, axis=2)
        log_sds, correlations = np.split(values.covariance, [effects.shape[1]], axis=1)
        term_draws = [TermDraws(np.exp(log_sds), np.tanh(correlations), effects)]
    statistics = {"lp": log_density[states].reshape(acceptance.shape), "acceptance_rate": acceptance}
    statistics["diverging"] = np.zeros(acceptance.shape)  # only a trajectory can
    posterior = posterior_of(target.density, values.theta, term_draws, length, statistics)
    return replace(posterior, pareto_k=pareto_k)


def _states(log_weights: Floats, random: np.random.Generator) -> tuple[Ints, Floats]:
    """The proposal at which each draw stands, counted over all the chains; and the probability with which
    each was accepted, (chains, draws).
    """
    # log U < proposed − current, where −log U is exponential.
    bars = (log_weights + random.standard_exponential(log_weights.shape)).ravel().tolist()
    weights, states, state = log_weights.ravel().tolist(), [], 0
    for number, bar in enumerate(bars):
        if bar > weights[state] or not number % log_weights.shape[1]:
            state = number
        states.append(state)
    current, acceptance = log_weights.ravel()[states].reshape(log_weights.shape), np.ones(log_weights.shape)
    acceptance[:, 1:] = np.exp(np.minimum(log_weights[:, 1:] - current[:, :-1], 0))
    return np.array(states), acceptance
