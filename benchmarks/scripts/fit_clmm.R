# ordinal::clmm by Laplace's approximation, with standard errors and no intervals.
suppressMessages(library(ordinal))
task <- jsonlite::read_json("task.json")
data <- read.csv("data.csv")
formula <- as.formula(task$formula)
data[[all.vars(formula)[1]]] <- ordered(data[[all.vars(formula)[1]]])
for (bar in lme4::findbars(formula)) data[[all.vars(bar[[3]])]] <- factor(data[[all.vars(bar[[3]])]])
time <- system.time(fit <- clmm(formula, data = data, link = task$link))
answer <- list(
  version = paste("ordinal::clmm", packageVersion("ordinal")),
  seconds = time[["user.self"]] + time[["sys.self"]],
  log_likelihood = fit$logLik
)
jsonlite::write_json(answer, "answer.json", auto_unbox = TRUE, digits = 10)
