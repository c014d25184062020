# ECMWF's AIFS as first published (Lang et al. 2024): 88 channels on O96.

# As it stands it takes hourly ERA5 from Copernicus. docs/reference/recipes.md says where it
# departs from the paper, and `wx init SOURCE --recipe NAME` fits it to other sources.
datasets:
  aifs:
    source: data
    rename: {t2m: 2t, d2m: 2d, u10: 10u, v10: 10v}
    channels: [q, t, u, v, w, z, 10u, 10v, 2d, 2t, msl, skt, sp, tcw, tp, cp]
    levels: [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]
    static: [lsm, z, sdor, slor]
    step: 6h
    accumulate: {tp: 1h, cp: 1h}
    regrid: O96
    stats:
      normalize: {q: std, tcw: std, tp: std}  # Scaled, and not shifted.
    training:
      history: 2
      forcings: [sin_lat, cos_lat, sin_lon, cos_lon, sin_day, cos_day, sin_year, cos_year,
        cos_zenith]
      output_only: [tp, cp]
      level_weights: {reference: 1000, min: 0.2}
      channel_weights: {z: 12, t: 6, u: 0.8, q: 0.6, v: 0.5, w: 0.001, sp: 10, tp: 0.025}
