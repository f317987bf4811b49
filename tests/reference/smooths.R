# Regenerates smooths.json with mgcv. From the repository's root: Rscript tests/reference/smooths.R
suppressMessages(library(mgcv))

ROWS <- 600
GRID <- seq(0.05, 0.95, 0.1)
CURVES <- list(
  line = \(x) 2 * x,
  wave = \(x) 1.5 * sin(2 * pi * x),
  bump = \(x) 2.5 * exp(-((x - 0.6) / 0.12)^2)
)

# The curve at GRID less its mean there, since the two tools put the latent scale's zero in different places.
answer <- function(name) {
  x <- round(runif(ROWS), 2)
  truth <- CURVES[[name]]
  y <- 1 + findInterval(truth(x) - mean(truth(x)) + rlogis(ROWS), c(-1.2, 0, 1.2))
  fit <- gam(y ~ s(x, bs = "cr"), family = ocat(R = 4), method = "REML")
  rows <- scale(predict(fit, data.frame(x = GRID), type = "lpmatrix"), scale = FALSE)
  list(
    id = name, source = paste("mgcv", packageVersion("mgcv")), data = list(x = x, y = y), grid = GRID,
    truth = truth(GRID) - mean(truth(GRID)), estimate = drop(rows %*% coef(fit)),
    se = sqrt(rowSums((rows %*% vcov(fit, unconditional = TRUE)) * rows))
  )
}

set.seed(1)
cases <- sapply(names(CURVES), \(name) jsonlite::toJSON(answer(name), auto_unbox = TRUE, digits = 4))
writeLines(c("[", paste(cases, collapse = ",\n"), "]"), "tests/reference/smooths.json")
