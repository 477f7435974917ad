# afex's and emmeans's answers for each table in a folder. Run by afex_comparison.py.
# Columns named w... are within factors, b... between factors, id the subject and y the score.
suppressMessages({library(afex); library(emmeans)})

long <- function(kind, values) {
  values <- as.matrix(values)
  if (!length(values)) return(NULL)
  data.frame(kind, row = trimws(rownames(values))[row(values)],
             quantity = colnames(values)[col(values)], value = sprintf("%.17g", c(values)))
}
pick <- function(frame, ...) {
  names <- c(...)
  setNames(as.data.frame(frame)[names], names(names))
}

for (path in Sys.glob(file.path(commandArgs(TRUE)[1], "*.table.csv"))) {
  data <- read.csv(path)
  within <- grep("^w", names(data), value = TRUE)
  between <- grep("^b", names(data), value = TRUE)
  factors <- c(within, between)
  for (name in factors) data[[name]] <- factor(data[[name]], unique(data[[name]]))
  fit <- suppressMessages(suppressWarnings(aov_ez(
    "id", "y", data, between = if (length(between)) between, within = if (length(within)) within,
    fun_aggregate = mean)))
  tests <- function(...) suppressWarnings(anova(fit, ...))
  answers <- list(long("table", pick(
    tests(correction = "none", es = c("pes", "ges")), df1 = "num Df", df2 = "den Df", F = "F",
    p = "Pr(>F)", eta2_partial = "pes", eta2_generalized = "ges")))
  add <- function(...) answers[[length(answers) + 1]] <<- long(...)

  if (length(within)) {
    # afex corrects no term whose error matrix is singular, so only these have answers.
    details <- suppressWarnings(summary(fit))
    if (length(details$sphericity.tests)) {
      add("table", pick(unclass(details$pval.adjustments), epsilon_gg = "GG eps",
                        p_gg = "Pr(>F[GG])", p_hf = "Pr(>F[HF])"))
      add("table", pick(unclass(details$sphericity.tests), mauchly_w = "Test statistic",
                        mauchly_p = "p-value"))
    }
  }
  # Follow-ups on the first and the last factor: in a mixed design, one of each kind.
  ends <- unique(factors[c(1, length(factors))])
  grid <- suppressMessages(emmeans(fit, rev(ends)))
  add("means", as.matrix(pick(summary(grid), mean = "emmean", se = "SE", df = "df",
                              low = "lower.CL", high = "upper.CL"), rownames.force = TRUE))
  pairs <- summary(pairs(grid, adjust = "holm"))
  add("pairwise", as.matrix(pick(pairs, estimate = "estimate", se = "SE", df = "df", t = "t.ratio",
                                 p_holm = "p.value"), rownames.force = TRUE))
  weights <- Reduce(kronecker, lapply(ends, function(name) {
    seq_len(nlevels(data[[name]]))^2 - 2
  }))
  planned <- summary(contrast(grid, list(planned = c(weights))), infer = TRUE)
  add("contrast", as.matrix(pick(planned, estimate = "estimate", t = "t.ratio", p = "p.value",
                                 low = "lower.CL", high = "upper.CL"), rownames.force = TRUE))
  if (length(ends) == 2 && ends[2] %in% between) {
    # emmeans rounds a joint test's F, but not its p.
    joint <- test(contrast(grid, "consec", by = ends[1]), joint = TRUE)
    rownames(joint) <- NULL
    add("simple_effects", as.matrix(pick(joint, p = "p.value"), rownames.force = TRUE))
  }
  write.csv(do.call(rbind, answers), sub("table.csv$", "afex.csv", path),
            row.names = FALSE, quote = FALSE)
}
