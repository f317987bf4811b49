# Fills in surveys.json with R's survey package. From the repository's root: Rscript tests/reference/surveys.R
# A case with a `domain` is fitted to the rows that have those values, as a batch's split is.
source("tests/reference/cases.R")
suppressMessages(library(survey))

regenerate("surveys.json", function(case) {
  request <- case$request
  data <- read_data(case)
  for (name in names(request$missing_values)) data[[name]][data[[name]] %in% request$missing_values[[name]]] <- NA
  column <- function(field) if (!is.null(request$survey[[field]])) reformulate(request$survey[[field]])
  design <- svydesign(
    ids = column("cluster") %||% ~1, strata = column("strata"), weights = column("weights"), fpc = column("fpc"),
    data = data, nest = TRUE
  )
  formula <- as.formula(request$formula)
  fitted <- complete.cases(data[all.vars(formula)])
  for (name in names(case$domain)) fitted <- fitted & data[[name]] == case$domain[[name]]
  design <- design[fitted, ]
  # What svyolr calls cloglog is the log-log link of clm and polr.
  method <- c(logit = "logistic", probit = "probit", loglog = "cloglog")[[option(request, "link", "logit")]]
  size <- length(coef(svyolr(formula, design, method = method)))
  precise <- list(reltol = 1e-15, maxit = 10000, ndeps = rep(1e-6, size)) # its Hessian is a finite difference
  fit <- svyolr(formula, design, method = method, control = precise)
  names <- c(sprintf("b[%s]", column_names(names(fit$coefficients), data)), sprintf("threshold[%d]", seq_along(fit$zeta)))
  parameters <- Map(function(estimate, se) list(estimate = estimate, se = se), coef(fit), sqrt(diag(vcov(fit))))
  shares <- coef(svymean(reformulate(response_of(request)), design))
  list(
    source = versioned("survey::svyolr"),
    expected = list(parameters = setNames(parameters, names), df = degf(design), shares = unname(shares))
  )
})
