# The first-retrieval coefficients, from two third-party transcriptions that agree.
# A blank diagnosis is the estimator's "reason not known". Any earlier cycle is its "prior IVF".
# Its donor formulas are left out: they are for one transfer, not a retrieval. It takes a BMI of 17 to 45.
format_version: 1
name: cdc
label: CDC IVF Success Estimator
source: Gaskins et al. 2023, doi 10.1016/j.ajog.2023.01.014

formulas:
  - when: {donor_eggs: no, bmi: &bmi {at_least: 17, below: 45.05}, previous_cycles: {at_least: 1}, diagnosis: null}
    intercept: -8.641603
    terms:
      - {column: age, coefficient: 0.40532864}
      - {column: age, power: 2.784619, coefficient: -0.0003513}
      - {column: bmi, coefficient: 0.0534427}
      - {column: bmi, power: 2, coefficient: -0.0009225}
      - {when: {previous_pregnancies: 1}, coefficient: 0.17347309}
      - {when: {previous_pregnancies: {at_least: 2}}, coefficient: 0.17098727}
      - {when: {previous_births: 1}, coefficient: 0.36910534}
      - {when: {previous_births: {at_least: 2}}, coefficient: 0.25715519}
  - when: {donor_eggs: no, bmi: *bmi, previous_cycles: {at_least: 1}}
    intercept: -8.102508
    terms:
      - {column: age, coefficient: 0.37506646}
      - {column: age, power: 2.784619, coefficient: -0.0003171}
      - {column: bmi, coefficient: 0.04565965}
      - {column: bmi, power: 2, coefficient: -0.0008793}
      - {when: {diagnosis: tubal}, coefficient: 0.06858044}
      - {when: {diagnosis: male}, coefficient: 0.23958731}
      - {when: {diagnosis: endometriosis}, coefficient: -0.0128023}
      - {when: {diagnosis: anovulatory}, coefficient: 0.27559287}
      - {when: {diagnosis: diminished_reserve}, coefficient: -0.4806452}
      - {when: {diagnosis: uterine}, coefficient: -0.1649105}
      - {when: {diagnosis: other}, coefficient: -0.0770044}
      - {when: {diagnosis: unexplained}, coefficient: 0.18150326}
      - {when: {previous_pregnancies: 1}, coefficient: 0.15884291}
      - {when: {previous_pregnancies: {at_least: 2}}, coefficient: 0.16420575}
      - {when: {previous_births: 1}, coefficient: 0.32698183}
      - {when: {previous_births: {at_least: 2}}, coefficient: 0.21325721}
  - when: {donor_eggs: no, bmi: *bmi, previous_cycles: 0, diagnosis: null}
    intercept: -7.5545223
    terms:
      - {column: age, coefficient: 0.37931798}
      - {column: age, power: 2.763313, coefficient: -0.0003752}
      - {column: bmi, coefficient: 0.08057661}
      - {column: bmi, power: 2, coefficient: -0.0015304}
      - {when: {previous_pregnancies: 1}, coefficient: 0.02240271}
      - {when: {previous_pregnancies: {at_least: 2}}, coefficient: -0.054699}
      - {when: {previous_births: 1}, coefficient: 0.16421628}
      - {when: {previous_births: {at_least: 2}}, coefficient: 0.05435658}
  - when: {donor_eggs: no, bmi: *bmi, previous_cycles: 0}
    intercept: -6.8392144
    terms:
      - {column: age, coefficient: 0.3347309}
      - {column: age, power: 2.763313, coefficient: -0.0003249}
      - {column: bmi, coefficient: 0.06997997}
      - {column: bmi, power: 2, coefficient: -0.0015045}
      - {when: {diagnosis: tubal}, coefficient: 0.09373152}
      - {when: {diagnosis: male}, coefficient: 0.24104423}
      - {when: {diagnosis: endometriosis}, coefficient: 0.02773216}
      - {when: {diagnosis: anovulatory}, coefficient: 0.27949598}
      - {when: {diagnosis: diminished_reserve}, coefficient: -0.5780511}
      - {when: {diagnosis: uterine}, coefficient: -0.1354896}
      - {when: {diagnosis: other}, coefficient: -0.1018557}
      - {when: {diagnosis: unexplained}, coefficient: 0.2252616}
      - {when: {previous_pregnancies: 1}, coefficient: 0.03514055}
      - {when: {previous_pregnancies: {at_least: 2}}, coefficient: -0.0059006}
      - {when: {previous_births: 1}, coefficient: 0.15787934}
      - {when: {previous_births: {at_least: 2}}, coefficient: 0.03077479}

examples:
  - patient: {age: 32, bmi: 22.8, donor_eggs: no, previous_pregnancies: 1, previous_births: 1,
              previous_cycles: 0, diagnosis: [endometriosis, anovulatory]}
    chance: 0.6221
  - patient: {age: 32, bmi: 22.8, donor_eggs: no, previous_pregnancies: 1, previous_births: 1,
              previous_cycles: 0, diagnosis: null}
    chance: 0.5983
  - patient: {age: 32, bmi: 22.8, donor_eggs: no, previous_pregnancies: 1, previous_births: 1,
              previous_cycles: 1, diagnosis: [tubal, diminished_reserve]}
    chance: 0.4089
