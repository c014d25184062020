# The Spherical Fourier Neural Operator (Bonev et al. 2023): 73 channels at 0.25°.

# As it stands it takes hourly ERA5 from Copernicus. docs/reference/recipes.md says where it
# departs from the paper, and `wx init SOURCE --recipe NAME` fits it to other sources.
datasets:
  sfno:
    source: data
    rename: {t2m: 2t, u10: 10u, v10: 10v, u100: 100u, v100: 100v}
    channels: [10u, 10v, 100u, 100v, 2t, sp, msl, tcwv, u, v, z, t, q]
    levels: [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]
    static: [z, lsm]
    step: 6h
    regrid: 0.25
    training:
      history: 1
      forcings: [cos_zenith]
      level_weights: {reference: 1000}
      channel_weights: {10u: 0.1, 10v: 0.1, 100u: 0.1, 100v: 0.1, 2t: 1, sp: 0.1, msl: 0.1,
        tcwv: 0.1}
