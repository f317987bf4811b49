# brms on CmdStan: compile once, then time sampling and LOO for each seed.
suppressMessages({
  library(brms)
  library(splines)
})
task <- jsonlite::read_json("task.json", simplifyVector = TRUE)
data <- read.csv("data.csv")
formula <- as.formula(gsub("\\bs\\((\\w+)\\)", 's(\\1, bs = "cr")', task$formula)) # the basis that ordfit has
response <- all.vars(formula)[1]
levels <- task$levels[[response]]
data[[response]] <- ordered(data[[response]], if (is.null(levels)) sort(unique(data[[response]])) else levels)
formula <- bf(formula)
if (!is.null(task$disc)) formula <- formula + lf(as.formula(paste("disc ~ 0 +", task$disc)))
family <- brmsfamily(task$family, task$link, threshold = if (is.null(task$thresholds)) "flexible" else task$thresholds)

brms_prior <- function(class, distribution) {
  switch(class,
    threshold = set_prior(distribution, "Intercept"),
    b = set_prior(distribution, "b"),
    b_cs = NULL, # takes the prior of b
    b_disc = set_prior(distribution, "b", dpar = "disc"),
    sd_disc = set_prior(distribution, "sd", dpar = "disc"),
    stop("No prior of class ", class)
  )
}

# The lesser of the elapsed time, and the CPU time if the child processes kept `cores` busy.
seconds <- function(expression, cores, count_r = TRUE) {
  time <- system.time(expression)
  own <- if (count_r) time[["user.self"]] + time[["sys.self"]] else 0
  min(time[["elapsed"]], own + (time[["user.child"]] + time[["sys.child"]]) / cores)
}

compile <- seconds(cores = 1, model <- brm(
  formula, data, family,
  prior = Reduce(`+`, Filter(Negate(is.null), Map(brms_prior, names(task$priors), task$priors))),
  backend = "cmdstanr", normalize = FALSE, chains = 0,
  stan_model_args = list(stanc_options = list("O1"), cpp_options = list(PRECOMPILED_HEADERS = "true"))
))

runs <- list()
for (seed in task$seeds) {
  # R polls the chains for as long as they run, so its own CPU time would grow with the machine's load.
  spent <- seconds(cores = min(task$cores, 4), count_r = FALSE, fit <- update(
    model,
    chains = 4, cores = task$cores, warmup = task$draws, iter = 2 * task$draws, save_warmup = task$short,
    init = 0.1, seed = seed, refresh = 0, recompile = FALSE
  ))
  if (task$short) {
    steps <- sapply(rstan::get_sampler_params(fit$fit), \(chain) chain[, "n_leapfrog__"])
    stopifnot(nrow(steps) == 2 * task$draws)
    spent <- spent * sum(tail(steps, task$draws)) / sum(steps)
  } else {
    spent <- spent + seconds(cores = task$cores, loo(fit, cores = task$cores))
  }
  draws <- as.data.frame(fit, variable = "^(b|bcs|bs|bsp|sd|sds|cor|simo)_", regex = TRUE)
  divergences <- sum(subset(nuts_params(fit), Parameter == "divergent__")$Value)
  runs[[length(runs) + 1]] <- list(seconds = spent, draws = as.list(draws), divergences = divergences)
  if (spent > task$patience) break
}
version <- paste("brms", packageVersion("brms"), "on CmdStan", cmdstanr::cmdstan_version())
jsonlite::write_json(list(version = version, compile = compile, runs = runs), "answer.json", auto_unbox = TRUE, digits = 8)
