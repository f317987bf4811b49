# survey::svyolr, from the design to the standard errors.
suppressMessages(library(survey))
data <- read.csv("data.csv")
data$y <- ordered(data$y)
formula <- as.formula(jsonlite::read_json("task.json")$formula)
time <- system.time({
  fit <- svyolr(formula, svydesign(~cluster, weights = ~w, data = data))
  errors <- sqrt(diag(vcov(fit)))
})
answer <- list(
  version = paste("survey::svyolr", packageVersion("survey")),
  seconds = time[["user.self"]] + time[["sys.self"]],
  errors = unname(errors[names(fit$coefficients)])
)
jsonlite::write_json(answer, "answer.json", auto_unbox = TRUE, digits = 10)
