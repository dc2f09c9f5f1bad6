// The fixed-effects embryo-uterus likelihood for TMB, with one per-embryo covariate.
#include <TMB.hpp>

template <class Type> Type objective_function<Type>::operator()() {
  DATA_MATRIX(uterus);
  DATA_MATRIX(embryo);
  DATA_MATRIX(grade);
  DATA_IVECTOR(transferred);
  DATA_IVECTOR(births);
  PARAMETER_VECTOR(on_uterus);
  PARAMETER_VECTOR(on_embryo);
  PARAMETER(on_grade);
  vector<Type> receptive = invlogit(vector<Type>(uterus * on_uterus));
  vector<Type> shared = embryo * on_embryo;
  Type nll = 0;
  for (int i = 0; i < births.size(); i++) {
    int k = births(i);
    vector<Type> count(k + 1);
    count.setZero();
    count(0) = 1;
    for (int j = 0; j < transferred(i); j++) {
      Type viable = invlogit(shared(i) + on_grade * grade(i, j));
      for (int m = k; m > 0; m--) count(m) = count(m) * (1 - viable) + count(m - 1) * viable;
      count(0) *= 1 - viable;
    }
    Type chance = receptive(i) * count(k);
    nll -= log(k == 0 ? chance + 1 - receptive(i) : chance);
  }
  return nll;
}
