# Writes stacking.json: Rscript tests/reference/stacking.R > tests/reference/stacking.json
set.seed(1)
cases <- lapply(list(c(2, 0.3), c(3, 0.5), c(5, 1), c(3, 0.05)), function(shape) {
  noise <- matrix(rnorm(30 * shape[1], sd = shape[2]), 30)
  elpd <- round(-1 - rexp(30) + scale(noise, scale = FALSE), 4)
  counts <- sample(1:4, 30, replace = TRUE)
  weights <- loo::stacking_weights(elpd[rep(1:30, counts), ], optim_control = list(reltol = 1e-14))
  list(elpd = elpd, counts = counts, weights = as.numeric(weights))
})
cat(jsonlite::toJSON(cases, digits = 6), "\n", sep = "")
