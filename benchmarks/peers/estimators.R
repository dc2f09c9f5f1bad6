# Time one R peer, warm and with standard errors, and print its CPU seconds and estimates as JSON.
# usage: Rscript estimators.R PEER TABLE.csv REPEATS BUILD_DIR
args <- commandArgs(TRUE)
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
x <- read.csv(args[2])
cycles <- live_birth ~ age_band + prior_birth + diagnosis + dose + downreg + icsi + embryos

load_tmb <- function() {
  source <- file.path(args[4], "embryo_uterus.cpp")
  if (!file.exists(source)) {
    file.copy(file.path(here, "embryo_uterus.cpp"), source)
    TMB::compile(source, "-O2")
  }
  dyn.load(TMB::dynlib(file.path(args[4], "embryo_uterus")))
}

tmb <- function(x, uterus, embryo, errors = TRUE) {
  grade <- as.matrix(x[grep("^grade", names(x))]); grade[is.na(grade)] <- 0
  data <- list(uterus = model.matrix(uterus, x), embryo = model.matrix(embryo, x), grade = grade,
               transferred = x$embryos, births = x$births)
  start <- list(on_uterus = numeric(ncol(data$uterus)), on_embryo = numeric(ncol(data$embryo)), on_grade = 0)
  model <- TMB::MakeADFun(data, start, DLL = "embryo_uterus", silent = TRUE)
  fit <- nlminb(model$par, model$fn, model$gr)
  list(llf = -fit$objective, se = if (errors) sqrt(diag(solve(model$he(fit$par)))))
}

# The objective and optimiser are read from the reference script, so that this times that code and not a copy of it.
load_reference <- function() {
  script <- parse(file.path(here, "..", "..", "tests", "reference", "reference_fits.R"))
  assigned <- vapply(script, function(e) if (identical(e[[1]], quote(`<-`))) all.vars(e[[2]])[1] else "", "")
  for (e in script[assigned %in% c("U", "G", "absent", "viable", "hermite", "nll")]) eval(e, globalenv())
}

reference_both <- function() {
  start <- nlminb(rep(0, 8), nll, on_u = FALSE, on_e = FALSE)$par
  function() {
    g <- function(b) nll(b, TRUE, TRUE)
    fit <- nlminb(c(start, 0.7, 0.7), g, control = list(rel.tol = 1e-12))
    list(llf = -fit$objective, se = sqrt(diag(solve(optimHess(fit$par, g)))))
  }
}

fit <- switch(args[1],
  geepack = function() {
    m <- geepack::geeglm(cycles, binomial, x, id = patient, corstr = "exchangeable")
    list(alpha = unname(m$geese$alpha), se = sqrt(diag(m$geese$vbeta)))
  },
  glmmTMB = function() {
    m <- glmmTMB::glmmTMB(update(cycles, . ~ . + (1 | patient)), x, binomial)
    list(llf = c(logLik(m)), se = sqrt(diag(vcov(m)$cond)))
  },
  TMB = { load_tmb(); function() tmb(x, ~ age + tubal + prior_birth + duration, ~ age) },
  # The four placements of P in each simulated data set. The study needs no standard errors.
  study = { load_tmb(); sets <- split(x, x$set); function() list(llf = unname(vapply(sets, function(set) {
    c(tmb(set, ~ U, ~ E, FALSE)$llf, tmb(set, ~ U, ~ E + P, FALSE)$llf,
      tmb(set, ~ U + P, ~ E, FALSE)$llf, tmb(set, ~ U + P, ~ E + P, FALSE)$llf)
  }, numeric(4))))},
  reference = { load_reference(); reference_both() },
  reference_once = { load_reference(); function() list(nll = nll(c(rep(0, 8), 0.7, 0.7), TRUE, TRUE)) })

repeats <- as.integer(args[3])
if (repeats > 1) invisible(fit())
seconds <- numeric(repeats)
for (i in seq_len(repeats)) seconds[i] <- sum(system.time(result <- fit())[c("user.self", "sys.self")])
cat("\n", jsonlite::toJSON(c(list(seconds = median(seconds)), result), auto_unbox = TRUE, digits = NA), "\n", sep = "")
