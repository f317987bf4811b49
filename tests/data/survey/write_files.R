# Writes the survey in ../coded.csv as SPSS, Stata and SAS keep it. Run it in this folder.
library(haven)

survey <- read.csv("../coded.csv")
scale <- c("Strongly disagree" = 1, Disagree = 2, "Neither agree nor disagree" = 3, Agree = 4, "Strongly agree" = 5)
groups <- c(control = 1, treated = 2)
titled <- function(rating, group, age) {
  attr(rating, "label") <- "The service met my needs"
  attr(age, "label") <- "Age in years"
  tibble::tibble(rating, group, age)
}
tagged <- function(x, code, tag) replace(as.double(x), x == code, tagged_na(tag))

write_sav(compress = "zsav", path = "ranges.zsav", titled(
  labelled_spss(survey$rating, c(scale, "Don't know" = 8, "No answer" = 9), na_range = c(7, 9)),
  labelled(survey$group, groups),
  labelled_spss(survey$age, c(Refused = -99), na_range = c(-Inf, -1))
))
write_dta(version = 12, path = "tagged.dta", titled(
  labelled(tagged(survey$rating, 8, "d"), c(scale, "Don't know" = tagged_na("d"))),
  labelled(survey$group, groups),
  labelled(tagged(survey$age, -99, "r"), c(Refused = tagged_na("r")))
))
sas <- titled(tagged(survey$rating, 8, "D"), names(groups)[survey$group], tagged(survey$age, -99, "R"))
write_sas(sas, "tagged.sas7bdat")
write_xpt(sas, "tagged.xpt", version = 5)
