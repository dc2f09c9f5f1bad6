# Makes formula_terms.tsv. Run from the project's root: Rscript tests/stats/formula_terms.R
d <- read.csv("tests/reference/multicycle.csv")
d$late <- d$cycle > 1
terms <- c(
  "diagnosis:I(dose > 2)", "0 + I(dose > 2)", "dose:late", "late / dose", "late * dose", "0 + late + diagnosis",
  "I(dose > 2):I(!late)", "dose:ifelse(late, TRUE, FALSE)", "dose:ifelse(late, 1, 0)", "dose:as.numeric(late)",
  "dose %in% (cycle + embryos)", "dose %in% (diagnosis + late)", "dose * cycle %in% late", "(dose + cycle) / late",
  "diagnosis:factor(icsi)", "dose:cycle + dose:diagnosis", "poly(dose, 2):late", "0 + dose:late + diagnosis",
  "dose + (cycle - 1)", "(dose + cycle - 1)^2", "dose - 0", "dose * cycle - cycle:dose", "dose + cycle + -cycle"
)
writeLines(sapply(terms, function(each) {
  m <- glm(as.formula(paste("live_birth ~", each)), binomial, d, control = glm.control(epsilon = 1e-10))
  paste(each, round(logLik(m), 7), paste(round(na.omit(coef(m)), 7), collapse = " "), sep = "\t")
}), "tests/stats/formula_terms.tsv")
