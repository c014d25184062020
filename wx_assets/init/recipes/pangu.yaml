# Pangu-Weather (Bi et al. 2023): 69 channels at 0.25°.

# As it stands it takes hourly ERA5 from Copernicus. docs/reference/recipes.md says where it
# departs from the paper, and `wx init SOURCE --recipe NAME` fits it to other sources.
datasets:
  pangu:
    source: data
    rename: {t2m: 2t, u10: 10u, v10: 10v}
    channels: [  # Its levels run from the ground up, so each is named.
      z_1000, z_925, z_850, z_700, z_600, z_500, z_400, z_300, z_250, z_200, z_150, z_100, z_50,
      q_1000, q_925, q_850, q_700, q_600, q_500, q_400, q_300, q_250, q_200, q_150, q_100, q_50,
      t_1000, t_925, t_850, t_700, t_600, t_500, t_400, t_300, t_250, t_200, t_150, t_100, t_50,
      u_1000, u_925, u_850, u_700, u_600, u_500, u_400, u_300, u_250, u_200, u_150, u_100, u_50,
      v_1000, v_925, v_850, v_700, v_600, v_500, v_400, v_300, v_250, v_200, v_150, v_100, v_50,
      msl, 10u, 10v, 2t]
    static: [lsm, slt, z]
    step: 6h
    regrid: {to: 0.25, methods: {slt: nearest}}
    training:
      history: 1
      forcings: []
      loss: mae
      channel_weights: {z: 3, q: 0.6, t: 1.5, u: 0.77, v: 0.54,
        msl: 0.375, 10u: 0.1925, 10v: 0.165, 2t: 0.75}
