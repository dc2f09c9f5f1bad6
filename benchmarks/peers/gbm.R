# usage: Rscript gbm.R TRAIN.csv TEST.csv TREES SPLITS SHRINKAGE   Prints CPU seconds and the test log loss.
suppressMessages(library(gbm))
given <- commandArgs(TRUE)
train <- read.csv(given[1]); test <- read.csv(given[2]); trees <- as.integer(given[3])
set.seed(1)
time <- system.time(fit <- gbm.fit(train[-1], train$birth, distribution = "bernoulli", n.trees = trees,
  interaction.depth = as.integer(given[4]), shrinkage = as.numeric(given[5]), bag.fraction = 0.5,
  n.minobsinnode = 20, verbose = FALSE, keep.data = FALSE))
p <- predict(fit, test[-1], n.trees = trees, type = "response")
cat(time[["user.self"]] + time[["sys.self"]], -mean(log(ifelse(test$birth == 1, p, 1 - p))), "\n")
