# Everything, beside data and code, that decides a result. `ivfml retrain` commits this file and retrains only what a
# change bears on. The values here are the defaults.

seed: 0
families: [pre_treatment, oocyte_yield, embryo_yield, live_birth, next_cycle, multi_cycle, transfer, embryo_uterus, ectopic]
# Add euploid_yield, euploid_transfer and egg_freezing where clinics record genetic testing or thawed eggs.

methods:
  folds: 5             # of the patient-grouped cross-validation that tunes and chooses a candidate
  validation:
    months: 12         # the latest mature period is held out: at least this long,
    rows: 1000         # and longer until it holds this many cycles
  borrowing:
    clinics: 6         # 0 stops learning from other clinics; any other number caps only plug-ins

# The promotion policy. A section named after a family overrides `default` for that family.
gate:
  default:
    approval_required: false    # true: a model that passes waits for `ivfml approve`
    # small_change: 0.02        # but an update that moves chances by at most 2 points needs no approval
    alpha: 0.05                 # one-sided error rate of each criterion
    ratio_margin: [0.75, 1.33]  # observed/expected must be shown to lie inside
    slope_margin: [0.8, 1.25]   # the calibration slope's interval must reach this range
    min_auc: 0.53               # the AUC must be shown to lie above
    replacement_margin: 0.005   # a newer model must be shown to have no more log loss than this above the champion's
    suspension_alpha: 0.001     # for suspending a champion
  ectopic:
    ratio_margin: [0.5, 2.0]

# Your own models compete with the built-in ones, under the same gate:
#
# candidates:
#   multi_cycle:
#     ours: {formula: "bs(oocyte_age, df=4) + embryos_transferred + embryo_day"}
#     forest: {estimator: RandomForestClassifier, parameters: {min_samples_leaf: 40}}
# compete:
#   multi_cycle: [ours, forest]  # only these may be chosen

checks:
  max_set_aside: 0.05  # a larger share of impossible rows refuses the export

# Only a clinic that differs from the rest needs an entry:
#
# clinics:
#   harbour:
#     name: Harbour Fertility           # with `logo: logo.png`, at the head of a patient's printout
#     prices: {currency: EUR, retrieval: 6500, frozen_transfer: 1400, testing: 2500, donor_eggs: 5000}
#     share: false                      # keep its cycles out of other clinics' models
#     families: [live_birth, transfer]
#     extra_columns:
#       vitamin_d: {type: number, moment: before_treatment, unit: ng/mL}
#     methods: {validation: {rows: 500}}
#     gate: {default: {approval_required: true}}
#     checks: {max_set_aside: 0.1}
