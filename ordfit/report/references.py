"""The works that a methods paragraph can cite."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Reference:
    citation: str  # as the text names it
    entry: str  # in APA's style


ALBERT = Reference(
    "Albert & Anderson, 1984",
    "Albert, A., & Anderson, J. A. (1984). On the existence of maximum likelihood estimates in logistic "
    "regression models. Biometrika, 71(1), 1–10. doi:10.1093/biomet/71.1.1",
)
ANDRIEU = Reference(
    "Andrieu & Roberts, 2009",
    "Andrieu, C., & Roberts, G. O. (2009). The pseudo-marginal approach for efficient Monte Carlo "
    "computations. The Annals of Statistics, 37(2), 697–725. doi:10.1214/07-AOS574",
)
BINDER = Reference(
    "Binder, 1983",
    "Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex surveys. "
    "International Statistical Review, 51(3), 279–292. doi:10.2307/1402588",
)
BUERKNER_CHARPENTIER = Reference(
    "Bürkner & Charpentier, 2020",
    "Bürkner, P.-C., & Charpentier, E. (2020). Modelling monotonic effects of ordinal predictors in Bayesian "
    "regression models. British Journal of Mathematical and Statistical Psychology, 73(3), 420–451. "
    "doi:10.1111/bmsp.12195",
)
BUERKNER_VUORRE = Reference(
    "Bürkner & Vuorre, 2019",
    "Bürkner, P.-C., & Vuorre, M. (2019). Ordinal regression models in psychology: A tutorial. Advances in "
    "Methods and Practices in Psychological Science, 2(1), 77–101. doi:10.1177/2515245918823199",
)
CARPENTER = Reference(
    "Carpenter et al., 2017",
    "Carpenter, B., Gelman, A., Hoffman, M. D., Lee, D., Goodrich, B., Betancourt, M., Brubaker, M., Guo, "
    "J., Li, P., & Riddell, A. (2017). Stan: A probabilistic programming language. Journal of Statistical "
    "Software, 76(1), 1–32. doi:10.18637/jss.v076.i01",
)
HOFFMAN = Reference(
    "Hoffman & Gelman, 2014",
    "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn sampler: Adaptively setting path lengths in "
    "Hamiltonian Monte Carlo. Journal of Machine Learning Research, 15, 1593–1623.",
)
LIU = Reference(
    "Liu et al., 2017",
    "Liu, Q., Shepherd, B. E., Li, C., & Harrell, F. E. (2017). Modeling continuous response variables using "
    "ordinal regression. Statistics in Medicine, 36(27), 4316–4335. doi:10.1002/sim.7433",
)
MCCULLAGH = Reference(
    "McCullagh, 1980",
    "McCullagh, P. (1980). Regression models for ordinal data. Journal of the Royal Statistical Society, "
    "Series B, 42(2), 109–142. doi:10.1111/j.2517-6161.1980.tb01109.x",
)
PETERSON = Reference(
    "Peterson & Harrell, 1990",
    "Peterson, B., & Harrell, F. E. (1990). Partial proportional odds models for ordinal response variables. "
    "Journal of the Royal Statistical Society, Series C, 39(2), 205–217.",
)
PINHEIRO = Reference(
    "Pinheiro & Bates, 1995",
    "Pinheiro, J. C., & Bates, D. M. (1995). Approximations to the log-likelihood function in the nonlinear "
    "mixed-effects model. Journal of Computational and Graphical Statistics, 4(1), 12–35. "
    "doi:10.1080/10618600.1995.10474663",
)
TIERNEY = Reference(
    "Tierney, 1994",
    "Tierney, L. (1994). Markov chains for exploring posterior distributions. The Annals of Statistics, "
    "22(4), 1701–1728. doi:10.1214/aos/1176325750",
)
VEHTARI_LOO = Reference(
    "Vehtari et al., 2017",
    "Vehtari, A., Gelman, A., & Gabry, J. (2017). Practical Bayesian model evaluation using leave-one-out "
    "cross-validation and WAIC. Statistics and Computing, 27(5), 1413–1432. doi:10.1007/s11222-016-9696-4",
)
VEHTARI_RHAT = Reference(
    "Vehtari et al., 2021",
    "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). Rank-normalization, "
    "folding, and localization: An improved R-hat for assessing convergence of MCMC. Bayesian Analysis, "
    "16(2), 667–718. doi:10.1214/20-BA1221",
)
WOOD = Reference(
    "Wood, 2017",
    "Wood, S. N. (2017). Generalized additive models: An introduction with R (2nd ed.). "
    "Chapman and Hall/CRC.",
)


class Bibliography:
    """Collects the works that a text cites."""

    def __init__(self) -> None:
        self._cited: set[Reference] = set()

    def name(self, reference: Reference) -> str:
        self._cited.add(reference)
        return reference.citation

    def cite(self, reference: Reference) -> str:
        return f"({self.name(reference)})"

    @property
    def entries(self) -> list[str]:
        return [reference.entry for reference in sorted(self._cited)]
