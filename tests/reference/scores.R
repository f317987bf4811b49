# Scores of a clm fit on held-out rows. From the repository's root: Rscript tests/reference/scores.R
library(ordinal)

wvs <- read.csv("tests/data/wvs.csv")
wvs$poverty <- ordered(wvs$poverty, c("Too Little", "About Right", "Too Much"))
held_out <- seq_len(nrow(wvs)) %% 4 == 0
train <- wvs[!held_out, ]
test <- wvs[held_out, ]
y <- as.integer(test$poverty)

figures <- function(p) {
  below <- t(apply(p, 1, cumsum))[, 1:2]
  logs <- log(p[cbind(seq_along(y), y)])
  list(
    elpd = sum(logs), se = sd(logs) * sqrt(length(y)), log_score = mean(logs),
    ranked_probability_score = mean((below - outer(y, 1:2, "<="))^2),
    accuracy = mean(max.col(p, "first") == y),
    mean_absolute_error = mean(abs(1 + rowSums(below < 0.5) - y)),
    concordance = survival::concordance(y ~ round(drop(p %*% 1:3), 12))$concordance
  )
}

fit <- clm(poverty ~ country + gender + age + degree, data = train)
p <- predict(fit, test[names(test) != "poverty"])$fit
calibration <- lapply(1:2, function(k) {
  above <- rowSums(p[, -(1:k), drop = FALSE])
  list(
    observed = mean(y > k), predicted = mean(above), brier_score = mean((above - (y > k))^2),
    intercept = unname(coef(glm(y > k ~ offset(qlogis(above)), binomial))),
    slope = unname(coef(glm(y > k ~ qlogis(above), binomial))[2])
  )
})
shares <- matrix(prop.table(table(train$poverty)), length(y), 3, byrow = TRUE)

# Leave one judge out, and leave one row out: neither depends on how folds are drawn.
wine <- read.csv("tests/data/wine.csv")
wine$rating <- ordered(wine$rating)
left_out <- function(fold) {
  sapply(split(seq_len(nrow(wine)), fold), function(rows) {
    refit <- clm(rating ~ temperature + contact, data = wine[-rows, ])
    p <- matrix(predict(refit, wine[rows, c("temperature", "contact")])$fit, length(rows))
    sum(log(p[cbind(seq_along(rows), as.integer(wine$rating[rows]))]))
  })
}
total <- function(parts) list(elpd = sum(parts), se = sd(parts) * sqrt(length(parts)))

answers <- list(
  source = sprintf("ordinal::clm %s, survival::concordance %s", packageVersion("ordinal"), packageVersion("survival")),
  wvs = list(scores = figures(p), baseline = figures(shares), calibration = calibration),
  wine = list(by_judge = total(left_out(wine$judge)), by_row = total(left_out(seq_len(nrow(wine)))))
)
jsonlite::write_json(answers, "tests/reference/scores.json", auto_unbox = TRUE, digits = 9, pretty = TRUE)
