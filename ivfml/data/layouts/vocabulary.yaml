# Words that `ivfml check --suggest` knows. Case, accents and punctuation do not count, nor does a unit at the end.
# They only ever draft a layout file: no export is read by them.
# Words that can be left out of a header without changing what it names.
fillers: [total, of, the, at, by, for, and, or, both]

headers:
  patient_id: [patient, patient no, patient number, pat id, pat nr, patient nr, patientennummer, patientin, mrn, ipp]
  cycle_id: [cycle no, cycle number, treatment id, zyklus nr, zyklus id, zyklusnummer, numero cycle, id ciclo]
  cycle_date: [cycle start, start date, cycle start date, treatment date, zyklusbeginn, zyklusdatum, date debut, fecha inicio]
  cycle_type: [treatment type, fresh frozen, zyklusart, zyklustyp, behandlungsart, type de cycle, tipo de ciclo]
  year: [treatment year, cycle year, reporting year, jahr, behandlungsjahr, annee]
  frozen: [frozen cycle, is frozen, fet cycle]
  source_cycle_id: [source cycle, retrieval cycle, linked cycle, ursprungszyklus, quellzyklus]
  age: [patient age, age at treatment, patient age at treatment, patient age at start, female age, maternal age, age at start, alter, alter frau, edad, leeftijd]
  born: [dob, date of birth, birth date, patient dob, geburtsdatum, geb datum, date de naissance, fecha de nacimiento]
  partner_age: [male age, paternal age, alter partner, alter mann]
  oocyte_age: [egg age, egg donor age, donor age, eizellalter, alter eizelle]
  bmi: [body mass index, imc]
  height: [grosse, groesse, korpergrosse, taille, altura, lengte]
  weight: [gewicht, korpergewicht, poids, peso]
  amh: [anti mullerian hormone, anti muller hormon]
  fsh: [basal fsh, day 3 fsh, fsh basal]
  afc: [antral follicle count, antral follicles, antralfollikel, cfa]
  infertility_years: [duration of infertility, infertility duration, years infertile, kinderwunschdauer, kinderwunsch]
  previous_pregnancies: [gravidity, gravida, prior pregnancies, number of previous pregnancies, number of previous pregnancies ivf di, fruhere schwangerschaften]
  previous_births: [parity, para, prior births, previous live births, number of previous live births, number of live births conceived through ivf di, fruhere geburten]
  previous_cycles: [prior cycles, previous ivf cycles, number of previous ivf cycles, number of previous cycles, fruhere zyklen, vorzyklen]
  previous_retrievals: [prior retrievals, earlier retrievals, previous egg retrievals]
  previous_failed_transfers: [prior failed transfers, failed transfers]
  diagnosis: [indication, cause of infertility, diagnose, indikation, hauptdiagnose, diagnostico]
  donor_eggs: [egg donation, egg source, donor oocytes, oocyte donation, eizellspende, don d ovocytes]
  donor_sperm: [sperm donation, sperm source, sperm from, samenspende]
  carrier: [surrogate, patient acting as surrogate, surrogacy, gestational carrier, leihmutter]
  pgt: [pgd, pgs, pgt a, pid]
  frozen_eggs: [thawed eggs, vitrified oocytes]
  protocol: [stimulation protocol, protokoll, protocole, protocolo]
  gonadotropin_iu: [total dose, fsh dose, total fsh, gonadotropin dose, gonadotropin, gesamtdosis, ampullen, ampoules]
  icsi: []
  oocytes: [eggs, eggs collected, fresh eggs collected, number of eggs, number of oocytes, eggs retrieved, oocytes retrieved, coc, eizellen, ovocytes, ovocitos]
  mature_oocytes: [mii, m2, mii oocytes, mature eggs, metaphase ii, reife eizellen, ovocytes matures]
  eggs_frozen: [oocytes frozen, eggs stored, fresh eggs stored, oocytes cryopreserved]
  eggs_thawed: [oocytes thawed, oocytes warmed, eggs warmed]
  eggs_survived: [oocytes survived]
  embryos_tested: [embryos biopsied, biopsied]
  embryos_euploid: [euploid, euploid embryos]
  embryos_thawed: [embryos warmed, thawed embryos, aufgetaute embryonen]
  embryos_survived: [surviving embryos]
  fertilized: [fertilised, embryos created, 2pn, two pn, befruchtet, befruchtete eizellen]
  eight_cell_embryos: [8 cell embryos, 8 cell, achtzeller]
  blastocysts: [blasts, blastozysten, blastocystes]
  embryos_frozen: [frozen embryos, embryos cryopreserved, embryos stored, embryos stored for use by patient, kryokonserviert, eingefroren]
  endometrium_mm: [endometrium, endometrial thickness, endo, lining, endometriumdicke]
  transfer_date: [et date, date of embryo transfer, date of transfer, transferdatum, date transfert]
  embryo_day: [transfer day, day of transfer, et day, kulturtag, transfertag]
  embryos_transferred: [number transferred, number of embryos transferred, embryos transfered, no transferred, n et, transferierte embryonen, anzahl transferiert, embryons transferes]
  hcg14: [hcg day 14, beta hcg 1, first hcg]
  hcg21: [hcg day 21, beta hcg 2, second hcg]
  pregnancy: [early outcome, pregnancy outcome, schwangerschaft, grossesse]
  heartbeats: [fetal hearts, foetal hearts, number of fetal hearts, number of foetal sacs with fetal pulsation, herzaktionen, herzaktion]
  live_births: [babies, liveborn, number of live births, babies born, lebendgeburten, lebendgeborene, lb, live birth]
  grade: [embryo grade, quality, morphology, gardner, qualitat, bewertung]
  hcg: [beta hcg, bhcg, hcg wert, result, value, wert]
  date: [test date, sample date, datum, abnahmedatum, blutentnahme]

# For a record system's tables: the last word of a key's header, a word of a date's, and the start of a table's name.
keys: [id, key, no, nr, num, number, nummer, numero, ref, pk, fk, uuid, guid, mrn]
dated: [date, dt, datum, fecha, dob, born, started, collected, taken, drawn]
tables:
  patients: [pat, person, woman, women, client, demograph, pacient]
  cycles: [cyc, treat, tx, zykl, behandl, ciclo, episode, attempt, tentative]
  transfers: [transf, et, xfer, replace]
  outcomes: [outcome, pregn, deliver, birth, follow, ausgang, ergebnis, issue]
  embryos: [emb]
  results: [lab, assay, blood, hormon, test, observ]
# What a header may mean in such a table, and only there.
within:
  patients: {born: [born, birth, birthday, birth dt], diagnosis: [dx, primary dx, cause, aetiology, etiology]}
  cycles: {cycle_date: [date, start, started, started on, begin, beginn, datum], cycle_type: [type, kind, art, typ]}
  transfers: {transfer_date: [date, datum], embryos_transferred: [embryos, n embryos, count, anzahl], embryo_day: [day, tag]}
  outcomes: {pregnancy: [result, outcome, status, ergebnis], heartbeats: [fh, hearts, fhb], live_births: [born, births, born alive, kinder]}
  embryos: {embryo_day: [day, tag, culture day, day of culture, dev day], grade: [grade, score, qualitat]}
  results: {value: [result, value, wert, level, val, reading, valeur, messwert], unit: [unit, units, einheit, uom]}
# The words of an embryo's fate, of its test's result, and of the name of a blood test.
fates:
  transferred: [transferred, transfered, transfer, et, replaced, transferiert, transfere]
  stored: [in storage, stored, frozen, cryo, cryopreserved, vitrified, banked, eingefroren, kryo, congele]
  thawed: [thawed, warmed, did not survive, lost at thaw, aufgetaut]
  discarded: [discarded, discard, arrested, degenerated, disposed, donated, research, verworfen, detruit]
embryo_tests:
  euploid: [euploid, normal]
  aneuploid: [aneuploid, abnormal]
  mosaic: [mosaic, mosaik]
  inconclusive: [inconclusive, no result, no call]
assays: {amh: [amh, mullerian, muller], fsh: [fsh], afc: [afc, antral], hcg: [hcg, bhcg, betahcg, hcgb]}

codes:
  fresh: [frisch, frischzyklus, frais, fresco, stimulated, ivf, icsi]
  frozen: [fet, thaw, thawed, cryo, kryo, kryozyklus, auftau, tec, congelado]
  male: [male factor, mannlich, andrologisch, masculin]
  tubal: [tubal factor, tubar, tubaire]
  anovulatory: [pcos, pco, ovulatory, anovulation, anovulatorisch]
  endometriosis: [endometriose]
  diminished_reserve: [dor, poor reserve, low reserve, geringe reserve]
  uterine: [uterus, uterin]
  unexplained: [idiopathic, idiopathisch, ungeklart]
  other: [sonstige, andere, autre, otro]
  long_agonist: [long, agonist, lang, langes protokoll]
  flare: [short, kurz, kurzes protokoll]
  antagonist: [antagonistenprotokoll, antagoniste]
  none: [negative, not pregnant, no, keine, negativ]
  biochemical: [chemical, biochemical pregnancy only, biochemisch, biochimique]
  ectopic: [ektop, eug, extrauterin, geu]
  intrauterine: [clinical, miscarriage, intrauterine fetal pulsation seen, iup, intrauterin, klinisch]

# Whether a source of eggs or sperm is a donor.
donor: {donor: yes, donated: yes, patient: no, partner: no, own: no, autologous: no}

# How a header may spell a unit at its end.
units:
  pmol/L: [pmol/l, pmol]
  ng/mL: [ng/ml, ug/l]
  IU/L: [iu/l, ie/l, u/l, miu/ml, mie/ml]
  IU: [iu, ie]
  ampoules: [ampoules, ampullen, amp]
  years: [years, yrs, jahre]
  months: [months, monate, mois]
  mm: [mm]
  cm: [cm]
  m: [m]
  in: [in, inches]
  kg: [kg]
  lb: [lb, lbs, pounds]
