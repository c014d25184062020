# GraphCast's small model (Lam et al. 2023): 83 channels at 1°.

# As it stands it takes hourly ERA5 from Copernicus. docs/reference/recipes.md says where it
# departs from the paper, and `wx init SOURCE --recipe NAME` fits it to other sources.
datasets:
  graphcast-small:
    source: data
    rename: {t2m: 2t, u10: 10u, v10: 10v}
    channels: [t, z, u, v, w, q, 2t, msl, 10v, 10u, tp]
    levels: [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]
    static: [z, lsm]
    step: 6h
    accumulate: {tp: 1h}
    regrid: 1.0
    training:
      history: 2
      forcings: [tisr, sin_day, cos_day, sin_year, cos_year]
      level_weights: {reference: sum}  # By pressure, and each variable's levels together weigh 1.
      channel_weights: {2t: 1, msl: 0.1, 10v: 0.1, 10u: 0.1, tp: 0.1}
      lead_weights: equal
