# Prints the numbers in tests/acceptance/test_continuous.py. Run it from the repository's root.
library(rms)

boys <- read.csv("tests/data/boys.csv")
fit <- orm(height ~ rcs(age, 5), data = boys, x = TRUE, y = TRUE, eps = 1e-10)
rows <- data.frame(age = c(1, 10, 18))
eta <- predict(fit, rows)
means <- Mean(fit)(eta, X = predict(fit, rows, type = "x"), conf.int = 0.95)
limits <- attr(means, "limits")

options(digits = 10)
print(c(log_likelihood = logLik(fit), aic = AIC(fit)))
print(rbind(mean = c(means), se = (limits$upper - limits$lower) / 2 / qnorm(0.975)))
print(ExProb(fit)(eta[2], y = 145.5))  # P(height >= 145.5)
print(anova(fit)[, 1:2])
