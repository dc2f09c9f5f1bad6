# The Australia and New Zealand Assisted Reproduction Database, version 2.0: one row for each cycle.
# Version 3.0 superseded it for cycles from 2020, and replaced some of these fields.
# Written from the registry's field list and checked on made-up rows only. No real submission has been read.
version: 1
title: ANZARD 2.0, superseded by 3.0 for cycles from 2020
dates: day_first
limits:
  - ANZARD does not link a frozen transfer to its retrieval, and has no grades, hCG, BMI or ovarian reserve.
  - Embryos are recorded as cleavage stage or blastocyst, which are read as days 3 and 5.
  - A biochemical pregnancy is not recorded, and counts as no pregnancy.

leave_out:
  - reason: insemination
    when: {column: IUI_DATE, blank: false}
  - reason: gamete intrafallopian transfer
    when: {column: N_GIFT, above: 0}
  - reason: eggs collected only to donate or store
    when:
      - {column: [N_DONATE, N_EGGEXP, N_EGFZ_S, N_EGFZ_V], above: 0}
      - &no_ivf {column: N_IVF, in: [0, ""]}
      - &no_icsi {column: N_ICSI, in: [0, ""]}
      - &no_transfer {column: ET_DATE, blank: true}
  - reason: every embryo donated or sent to another clinic
    when:
      - {column: [N_EMBDON, N_EMBEXP], above: 0}
      - *no_transfer
      - {column: N_CLFZ_S, in: [0, ""]}
      - {column: N_CLFZ_V, in: [0, ""]}
      - {column: N_BLFZ_S, in: [0, ""]}
      - {column: N_BLFZ_V, in: [0, ""]}
  - reason: no stimulation, retrieval, thaw or transfer
    when:
      - {column: OV_STIM, not_in: yes}
      - {column: OPU_DATE, blank: true}
      - *no_ivf
      - *no_icsi
      - *no_transfer
      - {column: N_S_CLTH, in: [0, ""]}
      - {column: N_V_CLTH, in: [0, ""]}
      - {column: N_S_BLTH, in: [0, ""]}
      - {column: N_V_BLTH, in: [0, ""]}

columns:
  patient_id: {join: [UNIT, PAT_ID]}
  cycle_id: {join: [UNIT, CYCLE_ID]}
  cycle_date: CYC_DATE
  cycle_type:
    first:
      - value: frozen
        when: [{column: [N_S_CLTH, N_V_CLTH, N_S_BLTH, N_V_BLTH], above: 0}, *no_ivf, *no_icsi]
      - value: fresh
  age: {born: FDOB}
  partner_age: {born: PDOB}
  oocyte_age:
    first:
      - {from: DON_AGE, missing: [0, 99]}
      - born: FDOB
        at: FDAT_EGG
        when:
          - {column: [N_S_EGTH, N_V_EGTH], above: 0}
          - {column: N_RECVD, in: [0, ""]}
          - {column: THAW_DON, not_in: [o, e]}
  diagnosis:
    first:
      - {value: tubal, when: {column: CI_TUBE, in: yes}}
      - {value: endometriosis, when: {column: CI_ENDO, in: yes}}
      - {value: male, when: {column: CI_MALE, in: yes}}
      - {value: other, when: {column: CI_OTH, in: yes}}
      - {value: unexplained, when: {column: CI_UNEX, in: yes}}
  donor_eggs:
    first:
      - {value: yes, when: {column: [N_RECVD, N_EMBREC], above: 0}}
      - {value: yes, when: {column: THAW_DON, in: [o, e]}}
      - {value: no}
  donor_sperm: {from: SP_PERSN, codes: {h: no, k: yes, a: yes, u: blank}}
  carrier: SURR
  pgt: PGD
  frozen_eggs: {first: [{value: yes, when: {column: [N_S_EGTH, N_V_EGTH], above: 0}}, {value: no}]}
  icsi:
    first:
      - {value: yes, when: {column: N_ICSI, above: 0}}
      - {value: no, when: {column: N_IVF, above: 0}}
  oocytes:
    first:
      - {from: N_EGGS, when: &retrieved {column: [OPU_DATE, CAN_DATE], blank: false}}
      - {sum: [N_RECVD, N_S_EGTH, N_V_EGTH], when: &inseminated {column: [N_IVF, N_ICSI], above: 0}}
  fertilized: {first: [{from: N_FERT, when: *retrieved}, {from: N_FERT, when: *inseminated}]}
  embryos_frozen:
    first:
      - {sum: &frozen [N_CLFZ_S, N_CLFZ_V, N_BLFZ_S, N_BLFZ_V], when: *retrieved}
      - {sum: *frozen, when: *inseminated}
  eggs_frozen: {sum: [N_EGFZ_S, N_EGFZ_V], when: *retrieved}
  eggs_thawed: {sum: [N_S_EGTH, N_V_EGTH]}
  embryos_thawed: {sum: [N_S_CLTH, N_V_CLTH, N_S_BLTH, N_V_BLTH]}
  transfer_date: ET_DATE
  embryo_day:
    first:
      - {value: 5, when: {column: N_BL_ET, above: 0}}
      - {value: 3, when: {column: N_CL_ET, above: 0}}
  embryos_transferred: {first: [{sum: [N_CL_ET, N_BL_ET]}, {value: 0, when: *no_transfer}]}
  pregnancy:
    first:
      - {value: ectopic, when: {column: PR_ECTOP, in: [e, h]}}
      - {value: intrauterine, when: {column: PR_CLIN, in: yes}}
      - {value: none, when: {column: PR_CLIN, in: no}}
  heartbeats: {from: N_FH, missing: 9}
  # A pregnancy that has not ended, and a baby whose fate is unknown, leave the outcome blank.
  live_births:
    first:
      - sum: [{from: BAB1_OUT, codes: &alive {l: 1, n: 1, s: 0, u: blank}}, {from: BAB2_OUT, codes: *alive},
              {from: BAB3_OUT, codes: *alive}, {from: BAB4_OUT, codes: *alive}]
        when:
          - {column: BAB1_OUT, not_in: u}
          - {column: BAB2_OUT, not_in: u}
          - {column: BAB3_OUT, not_in: u}
          - {column: BAB4_OUT, not_in: u}
      - {value: 0, when: {column: PR_CLIN, in: no}}
      - {value: 0, when: [{column: PR_END_DT, blank: false}, {column: N_DELIV, in: 0}, &no_baby {column: BAB1_OUT, blank: true}]}
      # Without a number delivered, only these show that no baby was born.
      - {value: 0, when: [{column: PR_ECTOP, in: e}, *no_baby]}
      - {value: 0, when: [{column: PR_TOP, in: yes}, *no_baby]}
      # A pregnancy is 19 days old when a blastocyst is transferred, so this one ended before 20 weeks.
      - {value: 0, when: [{column: PR_END_DT, within: {days: 120, after: ET_DATE}}, {column: N_DELIV, blank: true}, *no_baby]}
      - {value: 0, when: [{column: PR_END_DT, blank: false}, {column: N_FH, in: 0}, {column: N_DELIV, blank: true}, *no_baby]}
      - {value: 0, when: [*no_transfer, {column: PR_CLIN, blank: true}]}
  earlier_delivery: {from: PREG_20W, missing: u}
  first_stimulation: {from: STIM_1ST, missing: u}

extra_columns:
  earlier_delivery: {type: flag, moment: before_treatment, label: Earlier pregnancy of 20 weeks or more}
  first_stimulation: {type: flag, moment: before_treatment, label: First ever stimulation}
