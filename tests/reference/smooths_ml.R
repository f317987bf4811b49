# Smooths by maximum likelihood, with mgcv's ocat family, on simulated curves. From the repository's root:
# Rscript tests/reference/smooths_ml.R
suppressMessages(library(mgcv))
set.seed(1)
curves <- list(wave = \(x) 1.5 * sin(2 * pi * x), bump = \(x) 2.5 * exp(-50 * (x - 0.4)^2))
grid <- seq(0.05, 0.95, 0.1)
cases <- lapply(curves, function(curve) {
  x <- round(runif(400), 3)
  y <- 1 + findInterval(curve(x) + rlogis(400), c(-1, 0.5, 2))
  fit <- gam(y ~ s(x, bs = "cr"), family = ocat(R = 4), method = "ML")
  # The curve less its value at the first point, which no constraint on its level affects.
  columns <- predict(fit, data.frame(x = grid), type = "lpmatrix")
  rises <- sweep(columns, 2, columns[1, ])[-1, ]
  list(
    source = paste("mgcv::gam", packageVersion("mgcv")),
    data = list(x = x, y = y), grid = grid, truth = curve(grid[-1]) - curve(grid[1]),
    estimate = unname(drop(rises %*% coef(fit))), se = unname(sqrt(rowSums(rises %*% fit$Vp * rises)))
  )
})
jsonlite::write_json(cases, "tests/reference/smooths_ml.json", digits = I(6), auto_unbox = TRUE)
