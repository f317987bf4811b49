# brms on CmdStan: compile once, then time sampling and LOO for each seed.
suppressMessages(library(brms))
task <- jsonlite::read_json("task.json", simplifyVector = TRUE)
data <- read.csv("data.csv")
formula <- as.formula(task$formula)
response <- all.vars(formula)[1]
levels <- task$levels[[response]]
data[[response]] <- ordered(data[[response]], if (is.null(levels)) sort(unique(data[[response]])) else levels)

seconds <- function(expression) system.time(expression)[["elapsed"]]
compile <- seconds(model <- brm(
  formula, data, get(task$family)(task$link),
  prior = prior(normal(0, 5), class = Intercept) + prior(normal(0, 2.5), class = b),
  backend = "cmdstanr", normalize = FALSE, stan_model_args = list(stanc_options = list("O1")), chains = 0
))

runs <- list()
for (seed in task$seeds) {
  spent <- seconds({
    fit <- update(model, chains = 4, cores = task$cores, iter = 2000, seed = seed, refresh = 0, recompile = FALSE)
    loo(fit, cores = task$cores)
  })
  draws <- as.matrix(fit, variable = "^(b|sd|cor)_", regex = TRUE)
  runs[[length(runs) + 1]] <- list(seconds = spent, draws = unname(t(draws)))
  ess <- min(posterior::summarise_draws(as_draws(fit, colnames(draws)), "ess_bulk", "ess_tail")[, -1])
  if (ess / spent < task$slowest_rate) break
}
version <- paste("brms", packageVersion("brms"), "on CmdStan", cmdstanr::cmdstan_version())
jsonlite::write_json(list(version = version, compile = compile, runs = runs), "answer.json", auto_unbox = TRUE, digits = 8)
