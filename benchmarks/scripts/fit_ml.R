# R's maximum likelihood fits, each with its standard errors and otherwise as its users call it.
task <- jsonlite::read_json("task.json")
data <- data.table::fread("data.csv", data.table = FALSE)
formula <- as.formula(task$formula)
response <- all.vars(formula)[1]
if (task$peer != "orm") data[[response]] <- ordered(data[[response]])
for (bar in reformulas::findbars(formula)) data[[all.vars(bar[[3]])]] <- factor(data[[all.vars(bar[[3]])]])

package <- switch(task$peer, lrm = , orm = "rms", clm = , clmm = "ordinal", svyolr = "survey")
# The peers would otherwise load the last three during their first call.
for (name in c(package, "Matrix", "SparseM", "MASS")) suppressMessages(loadNamespace(name))
suppressMessages(library(package, character.only = TRUE))

fit_once <- switch(task$peer,
  lrm = \() lrm(formula, data),
  orm = \() orm(formula, data),
  clm = \() clm(formula, data = data, link = task$link),
  clmm = \() clmm(formula, data = data, link = task$link),
  svyolr = \() svyolr(formula, svydesign(~cluster, weights = ~w, data = data))
)

seconds <- c()
while (length(seconds) < task$calls && sum(seconds) < task$patience) {
  time <- system.time({
    fit <- fit_once()
    covariance <- vcov(fit)
  })
  seconds <- c(seconds, min(time[["elapsed"]], time[["user.self"]] + time[["sys.self"]]))
}

slopes <- switch(package, rms = coef(fit)[-seq_len(fit$non.slopes)], ordinal = fit$beta, survey = fit$coefficients)
answer <- list(
  version = paste0(package, "::", task$peer, " ", packageVersion(package)),
  seconds = I(seconds),
  converged = switch(task$peer,
    lrm = , orm = !fit$fail,
    clm = fit$convergence$code == 0,
    clmm = fit$optRes$convergence == 0,
    svyolr = fit$convergence == 0
  ),
  slopes = I(unname(slopes)),
  errors = I(unname(sqrt(diag(as.matrix(covariance)))[names(slopes)])),
  log_likelihood = if (package != "survey") as.numeric(logLik(fit))
)
jsonlite::write_json(answer, "answer.json", auto_unbox = TRUE, digits = 10, null = "null")
