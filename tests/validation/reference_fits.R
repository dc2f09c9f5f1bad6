# Writes expected.json in this folder. Run from the repository's root: Rscript tests/validation/reference_fits.R
suppressMessages({library(metafor); library(geepack); library(pROC); library(jsonlite)})
v <- read.csv("tests/reference/predictions.csv")
v <- v[order(v$patient), ]
v$lp <- qlogis(v$p_model)
tight <- geese.control(epsilon = 1e-12)
robust <- function(fit) unname(tail(summary(fit)$coefficients[, "Std.err"], 1))

# Obuchowski's variance of a clustered AUC, from every pair of an event and a non-event.
yes <- v[v$live_birth == 1, ]; no <- v[v$live_birth == 0, ]
psi <- outer(yes$p_model, no$p_model, function(a, b) (a > b) + (a == b) / 2)
by_patient <- function(x, id) tapply(x, factor(id, unique(v$patient)), sum, default = 0)
d10 <- by_patient(rowMeans(psi) - mean(psi), yes$patient); d01 <- by_patient(colMeans(psi) - mean(psi), no$patient)
factor_for <- function(id) length(unique(id)) / (length(unique(id)) - 1)
obuchowski <- factor_for(yes$patient) * sum(d10^2) / nrow(yes)^2 + factor_for(no$patient) * sum(d01^2) / nrow(no)^2 +
  2 * factor_for(v$patient) * sum(d10 * d01) / (nrow(yes) * nrow(no))

meta <- function(y, se) {
  fit <- rma(y, sei = se, method = "REML", test = "adhoc", control = list(threshold = 1e-12, maxiter = 10000, stepadj = 0.5))
  range <- predict(fit, pi.type = "riley")
  list(y = y, se = se, value = c(fit$b), low = fit$ci.lb, high = fit$ci.ub, tau = sqrt(fit$tau2), i2 = fit$I2 / 100,
       prediction = c(range$pi.lb, range$pi.ub))
}

write_json(list(
  slope_se = robust(geeglm(live_birth ~ lp, binomial, v, id = patient, control = tight)),
  intercept_se = robust(geeglm(live_birth ~ 1 + offset(lp), binomial, v, id = patient, control = tight)),
  clustered_auc_se = sqrt(obuchowski),
  meta = list(
    meta(c(0.02, -0.11, 0.25, -0.62, 0.08), c(0.04, 0.06, 0.15, 0.07, 0.05)),
    meta(c(1.02, 0.97, 1.05, 0.99), c(0.08, 0.10, 0.25, 0.09)),
    meta(c(0.71, 0.95, 0.64), c(0.05, 0.12, 0.2)))
), "tests/validation/expected.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
