# Makes diagnostics.json. From the repository's root, with R's posterior, loo and jsonlite installed:
#   draws=$(mktemp -d) && python -m tests.support.draws $draws && Rscript tests/reference/diagnostics.R $draws
library(posterior)

read_rows <- function(name, kind) {
  lines <- readLines(file.path(commandArgs(TRUE)[1], paste0(name, ".", kind)))
  lapply(strsplit(lines, " "), as.numeric)
}

answers <- function(name, chains) {
  draws <- lapply(read_rows(name, "chains"), matrix, ncol = chains)
  each <- function(f, ...) unname(sapply(draws, f, ...))
  fit <- loo::loo(do.call(cbind, read_rows(name, "loglik")), r_eff = 1)
  list(
    summaries = list(
      estimate = each(mean), se = each(sd), median = each(median),
      lower = each(quantile, 0.055), upper = each(quantile, 0.945),
      mcse = each(mcse_mean), rhat = each(rhat), ess_bulk = each(ess_bulk), ess_tail = each(ess_tail)
    ),
    pointwise = list(
      elpd = fit$pointwise[, "elpd_loo"], p_loo = fit$pointwise[, "p_loo"], pareto_k = fit$diagnostics$pareto_k
    ),
    elpd = fit$estimates["elpd_loo", ]
  )
}

chains <- c(usual = 4, odd = 3, `one-chain` = 1, short = 2, long = 2)
result <- Map(answers, names(chains), chains)
result$source <- paste("posterior", packageVersion("posterior"), "and loo", packageVersion("loo"))
jsonlite::write_json(
  result, "tests/reference/diagnostics.json", digits = I(13), auto_unbox = TRUE, pretty = TRUE, na = "string"
)
