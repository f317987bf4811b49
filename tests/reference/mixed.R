# Fills in mixed.json with ordinal::clmm. From the repository's root: Rscript tests/reference/mixed.R [ID...]
suppressMessages(library(ordinal))
source("tests/reference/cases.R")

# clmm gives these two links each other's names.
clmm_link <- function(link) switch(link, cloglog = "loglog", loglog = "cloglog", link)

answer <- function(case) {
  request <- case$request
  data <- read_data(case)
  formula <- as.formula(request$formula)
  bars <- reformulas::findbars(formula)  # which also spells out || and /
  for (name in unlist(lapply(bars, function(bar) all.vars(bar[[3]])))) data[[name]] <- factor(data[[name]])
  groups <- sapply(bars, function(bar) paste0("(", deparse(bar), ")"))
  formula <- as.formula(paste(c(deparse1(reformulas::nobars(formula)), groups), collapse = " + "))
  points <- option(request, "quadrature", if (length(bars) == 1) 40 else 1)
  fit <- do.call(clmm, list(
    formula, data = data, link = clmm_link(option(request, "link", "logit")), nAGQ = points,
    threshold = option(request, "thresholds", "flexible")
  ))

  free <- seq_along(fit$alpha)
  covariance <- vcov(fit)
  entry <- function(estimate, variance) list(estimate = unname(estimate), se = sqrt(unname(variance)))
  thresholds <- Map(entry, fit$tJac %*% fit$alpha, diag(fit$tJac %*% covariance[free, free] %*% t(fit$tJac)))
  names(thresholds) <- sprintf("threshold[%d]", seq_along(thresholds))
  slopes <- Map(entry, fit$beta, diag(covariance)[names(fit$beta)])
  names(slopes) <- sprintf("b[%s]", column_names(names(fit$beta), data))

  variances <- list()
  for (term in seq_along(VarCorr(fit))) {
    own <- VarCorr(fit)[[term]]
    group <- paste(rev(strsplit(names(VarCorr(fit))[term], ":")[[1]]), collapse = ":")
    columns <- sub("(Intercept)", "Intercept", column_names(colnames(own), data), fixed = TRUE)
    variances[sprintf("sd[%s,%s]", group, columns)] <- lapply(unname(sqrt(diag(own))), \(sd) list(estimate = sd))
    if (length(columns) == 2) {
      variances[[sprintf("cor[%s,%s]", group, toString(columns) |> sub(pattern = " ", replacement = ""))]] <-
        list(estimate = cov2cor(own)[1, 2])
    }
  }
  expected <- list(
    parameters = c(thresholds, slopes, variances), log_likelihood = fit$logLik, aic = AIC(fit)
  )
  if (case$id == "wine-judge") {
    expected$effects <- list(estimate = ranef(fit)$judge[[1]], se = sqrt(condVar(fit)$judge[[1]]))
    older <- do.call(clmm2, list(reformulas::nobars(formula), random = quote(judge), data = data, nAGQ = 25, Hess = TRUE))
    expected$sd_interval <- c(confint(profile(older, trace = 0, range = c(0.3, 3), nSteps = 60)))
  }
  list(source = paste(versioned("ordinal::clmm"), "with nAGQ", points), expected = expected)
}

regenerate("mixed.json", answer)
