# ordinal::clm with profile-likelihood intervals.
suppressMessages(library(ordinal))
data <- read.csv("data.csv")
data$y <- ordered(data$y)
formula <- as.formula(jsonlite::read_json("task.json")$formula)
seconds <- system.time({
  fit <- clm(formula, data = data)
  intervals <- confint(fit)
})[["elapsed"]]
answer <- list(
  version = paste("ordinal::clm", packageVersion("ordinal")),
  seconds = seconds,
  slopes = unname(rbind(fit$beta, t(intervals)))
)
jsonlite::write_json(answer, "answer.json", auto_unbox = TRUE, digits = 10)
