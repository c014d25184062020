# GraphCast (Lam et al. 2023): 227 channels at 0.25°.

# As it stands it takes hourly ERA5 from Copernicus. docs/reference/recipes.md says where it
# departs from the paper, and `wx init SOURCE --recipe NAME` fits it to other sources.
datasets:
  graphcast:
    source: data
    rename: {t2m: 2t, u10: 10u, v10: 10v}
    channels: [t, z, u, v, w, q, 2t, msl, 10v, 10u, tp]
    levels: [1, 2, 3, 5, 7, 10, 20, 30, 50, 70, 100, 125, 150, 175, 200, 225, 250, 300, 350, 400,
      450, 500, 550, 600, 650, 700, 750, 775, 800, 825, 850, 875, 900, 925, 950, 975, 1000]
    static: [z, lsm]
    step: 6h
    accumulate: {tp: 1h}
    regrid: 0.25
    training:
      history: 2
      forcings: [tisr, sin_day, cos_day, sin_year, cos_year]
      level_weights: {reference: sum}  # By pressure, and each variable's levels together weigh 1.
      channel_weights: {2t: 1, msl: 0.1, 10v: 0.1, 10u: 0.1, tp: 0.1}
      lead_weights: equal
