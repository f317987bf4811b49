# Term tests, contrasts and hypotheses from car and emmeans. From the repository's root:
#   Rscript tests/reference/contrasts.R
suppressMessages({library(ordinal); library(emmeans)})
source("tests/reference/cases.R")

control <- clm.control(gradTol = 1e-9)
tools <- toString(sapply(c("ordinal::clm", "car::Anova", "emmeans", "Hmisc"), versioned))
test_of <- function(statistic, df) list(statistic = statistic, df = df, p_value = pchisq(statistic, df, lower.tail = FALSE))
wald_tests <- function(fit) {
  table <- car::Anova(fit)
  setNames(Map(test_of, table$Chisq, table$Df), rownames(table))
}
ratio_test <- function(larger, smaller) test_of(2 * (larger$logLik - smaller$logLik), larger$edf - smaller$edf)
case <- function(id, data, request, expected = list(), questions = list()) {
  list(id = id, data = data, source = tools, request = c(request, method = "ml"), expected = expected, questions = questions)
}

# One item for each contrast, with a list over the levels of `entries`, in ordfit's names for the fields.
items <- function(contrasts, entries = NULL, adjust = "none") {
  table <- as.data.frame(summary(contrasts, infer = c(FALSE, TRUE), adjust = adjust))
  ends <- as.data.frame(confint(contrasts, adjust = "none"))
  found <- data.frame(
    estimate = table[[match("SE", names(table)) - 1]], se = table$SE,
    lower = ends$asymp.LCL, upper = ends$asymp.UCL, p_value = table$p.value
  )
  item <- if (is.null(entries)) seq_len(nrow(found)) else ave(seq_len(nrow(found)), table[[entries]], FUN = seq_along)
  unname(lapply(split(found, item), function(one) lapply(one, I)))
}
effect <- function(items, ...) list(path = "effects", body = list(...), items = items)

housing <- list(weights = "n", levels = list(
  satisfaction = c("Low", "Medium", "High"), influence = c("Low", "Medium", "High"),
  type = c("Tower", "Apartment", "Atrium", "Terrace"), contact = c("Low", "High")
))
homes <- read_data(list(data = "data/housing.csv", request = c(housing, formula = "satisfaction ~ 1")))
home_fit <- function(formula, ...) clm(formula, data = homes, control = control, ...)

fit <- clm(satisfaction ~ influence * type + contact, data = homes, control = control)
latent <- function(specs, ...) emmeans(fit, specs, mode = "latent", ...)
above <- emmeans(fit, ~ type | cut, mode = "exc.prob")
cells <- emmeans(fit, ~ satisfaction | contact, mode = "prob")
wins <- function(p) sum(outer(p[1:3], p[4:6]) * (outer(1:3, 1:3, "<") + diag(3) / 2))
p <- predict(cells)
slope <- numDeriv::grad(wins, p)
se <- sqrt(drop(slope %*% vcov(cells) %*% slope))
logit_se <- se / (wins(p) * (1 - wins(p)))
ends <- qlogis(wins(p)) + c(-1, 1) * qnorm(0.975) * logit_se
whole <- function(estimate, se, ends) {
  list(lapply(list(
    estimate = estimate, se = se, lower = ends[1], upper = ends[2],
    p_value = 2 * pnorm(-abs(qlogis(wins(p))) / logit_se)
  ), I))
}
beta <- coef(fit)[c("influenceMedium", "influenceHigh", "contactHigh")]
delta <- function(text) {
  found <- car::deltaMethod(beta, text, vcov(fit)[names(beta), names(beta)])
  list(estimate = found$Estimate, se = found$SE, lower = found[[3]], upper = found[[4]])
}
sided <- function(item, sign) c(item, p_value = pnorm(-sign * item$estimate / item$se))
joint <- car::linearHypothesis(
  fit, c("2 * influenceMedium = influenceHigh", "contactHigh = 0.2"), coef. = coef(fit), vcov. = vcov(fit)
)
pairs_of <- list(type = "pairwise")
low_high <- list(contact = c("Low", "High"))
questions <- list(
  effect(items(contrast(latent("type"), "revpairwise"), adjust = "tukey"), contrast = pairs_of, scale = "latent", average = "balanced"),
  effect(
    items(contrast(latent(~ type | influence), "revpairwise"), adjust = "holm"),
    contrast = pairs_of, along = list(influence = housing$levels$influence), scale = "latent", adjust = "holm"
  ),
  effect(
    items(contrast(latent(~ contact * influence), "revpairwise"), adjust = "tukey"),
    contrast = list(influence = "pairwise", contact = "pairwise"), scale = "latent", average = "balanced"
  ),
  effect(
    items(contrast(latent(~ type * influence), interaction = "revpairwise"), adjust = "holm"),
    contrast = list(influence = "pairwise", type = "pairwise"), interaction = TRUE, scale = "latent"
  ),
  effect(
    items(contrast(emmeans(fit, "type", mode = "mean.class"), "trt.vs.ctrl")),
    contrast = list(type = "reference"), scale = "mean", average = "balanced"
  ),
  effect(
    items(contrast(emmeans(fit, ~ influence * contact, mode = "mean.class"), interaction = "trt.vs.ctrl")),
    contrast = c(influence = "reference", low_high), interaction = TRUE, scale = "mean", average = "balanced"
  ),
  effect(items(contrast(above, "revpairwise"), "cut", "tukey"), contrast = pairs_of, scale = "exceedance", average = "balanced"),
  effect(
    items(contrast(regrid(above, "log"), "revpairwise", type = "response"), "cut", "tukey"),
    contrast = pairs_of, scale = "exceedance", average = "balanced", measure = "ratio"
  ),
  effect(
    items(contrast(regrid(above, "logit"), "revpairwise", type = "response"), "cut", "tukey"),
    contrast = pairs_of, scale = "exceedance", average = "balanced", measure = "odds_ratio"
  ),
  effect(
    items(contrast(regrid(emmeans(fit, "contact", mode = "mean.class"), "log"), "revpairwise", type = "response")),
    contrast = low_high, scale = "mean", average = "balanced", measure = "ratio"
  ),
  effect(whole(wins(p), se, plogis(ends)), contrast = low_high, average = "balanced", measure = "superiority"),
  effect(
    whole(exp(mean(ends)), exp(mean(ends)) * logit_se, exp(ends)),
    contrast = low_high, average = "balanced", measure = "win_odds"
  ),
  list(
    path = "hypotheses",
    body = list(hypotheses = c("exp(b[contact=High]) > 1.2", "b[influence=High] / b[influence=Medium] < 2")),
    items = list(sided(delta("exp(contactHigh) - 1.2"), 1), sided(delta("influenceHigh / influenceMedium - 2"), -1))
  ),
  list(
    path = "hypotheses",
    body = list(hypotheses = c("2 * b[influence=Medium] = b[influence=High]", "b[contact=High] = 0.2"), joint = TRUE),
    items = list(delta("2 * influenceMedium - influenceHigh"), delta("contactHigh - 0.2")),
    joint = test_of(joint$Chisq[2], joint$Df[2])
  )
)
slopes <- names(fit$beta)
formula <- c(housing, formula = "satisfaction ~ influence * type + contact")
covariance <- list(names = paste0("b[", column_names(slopes, homes), "]"), covariance = unname(vcov(fit)[slopes, slopes]))
cases <- list(case("housing", "data/housing.csv", formula, list(term_tests = wald_tests(fit), covariance = covariance), questions))

cases$three <- case(
  "housing-three-way", "data/housing.csv", c(housing, formula = "satisfaction ~ influence * type * contact", link = "probit"),
  list(term_tests = wald_tests(home_fit(satisfaction ~ influence * type * contact, link = "probit")))
)

main <- home_fit(satisfaction ~ influence + type + contact)
cases$ratios <- case("housing-ratios", "data/housing.csv", c(formula, test_terms = "likelihood_ratio"), list(term_tests = list(
  influence = ratio_test(main, home_fit(satisfaction ~ type + contact)),
  type = ratio_test(main, home_fit(satisfaction ~ influence + contact)),
  contact = ratio_test(fit, home_fit(satisfaction ~ influence * type)),
  `influence:type` = ratio_test(fit, main)
)))

# clm's `nominal` and `scale` are cs() and `disc`, but for signs that no test sees.
rich <- home_fit(satisfaction ~ influence, nominal = ~ contact, scale = ~ type)
block <- function(pattern) {
  own <- grep(pattern, names(coef(rich)))
  test_of(drop(coef(rich)[own] %*% solve(vcov(rich)[own, own], coef(rich)[own])), length(own))
}
request <- c(housing, formula = "satisfaction ~ influence + cs(contact)", disc = "type")
cases$blocks <- case("housing-cs-disc", "data/housing.csv", request, list(term_tests = list(
  influence = block("influence"), `cs(contact)` = block("contact"), `disc(type)` = block("type")
)))
cases$block_ratios <- case("housing-cs-disc-ratios", "data/housing.csv", c(request, test_terms = "likelihood_ratio"), list(term_tests = list(
  influence = ratio_test(rich, home_fit(satisfaction ~ 1, nominal = ~ contact, scale = ~ type)),
  `cs(contact)` = ratio_test(rich, home_fit(satisfaction ~ influence, scale = ~ type)),
  `disc(type)` = ratio_test(rich, home_fit(satisfaction ~ influence, nominal = ~ contact))
)))

# Hmisc writes a spline as a line and its nonlinear columns, which car can then test as terms of their own.
wvs <- list(levels = list(poverty = c("Too Little", "About Right", "Too Much"), gender = c("female", "male")))
people <- read_data(list(data = "data/wvs.csv", request = c(wvs, formula = "poverty ~ 1")))
knots <- c(22, 35, 55, 75)
people$bend <- Hmisc::rcspline.eval(people$age, knots) / 10
people$line <- people$age / 10
people$curve <- cbind(people$line, people$bend)
people_fit <- function(formula) clm(formula, data = people, control = control)
curved <- people_fit(poverty ~ curve * gender)
name <- "rcs(age, knots = c(22, 35, 55, 75))"
terms <- c(name, "gender", paste0(name, ":gender"))
tests <- setNames(wald_tests(curved), terms)
tests[[1]]$nonlinear <- wald_tests(people_fit(poverty ~ (line + bend) * gender))$bend
tests[[3]]$nonlinear <- wald_tests(people_fit(poverty ~ (line + bend) * gender))$`bend:gender`
request <- c(wvs, formula = paste("poverty ~", name, "* gender"))
cases$spline <- case("wvs-spline", "data/wvs.csv", request, list(term_tests = tests))

added <- people_fit(poverty ~ curve + gender)
straight_change <- people_fit(poverty ~ bend + line * gender)
cases$spline_ratios <- case("wvs-spline-ratios", "data/wvs.csv", c(request, test_terms = "likelihood_ratio"), list(term_tests = setNames(list(
  c(ratio_test(added, people_fit(poverty ~ gender)), nonlinear = list(ratio_test(straight_change, people_fit(poverty ~ line * gender)))),
  ratio_test(added, people_fit(poverty ~ curve)),
  c(ratio_test(curved, added), nonlinear = list(ratio_test(curved, straight_change)))
), terms)))

jsonlite::write_json(unname(cases), "tests/reference/contrasts.json", auto_unbox = TRUE, digits = I(9))
