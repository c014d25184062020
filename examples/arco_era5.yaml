# A week of ERA5 at 1.5 degrees, from Google's ARCO-ERA5 at 0.25. Needs wx's extra `cloud`.
#
#   wx build --config examples/arco_era5.yaml
#
# A chunk holds one hour of one variable on all 37 levels, 154 MB before compression, and can only
# be fetched whole. So `z` and `t` are most of the download, whichever `levels` you take. For many
# years, build in Google's region us-central1, or start from weatherbench2.yaml.
#
# Tested on a small imitation of the store, and not against Google Cloud Storage itself.
catalog: catalog
datasets:
  arco_era5:
    source:
      path: gs://gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3
      anonymous: true
    rename:
      2m_temperature: t2m
      10m_u_component_of_wind: u10
      10m_v_component_of_wind: v10
      mean_sea_level_pressure: msl
      total_precipitation: tp
      geopotential: z
      temperature: t
    channels: [t2m, u10, v10, msl, tp, z, t]
    levels: [500, 850]
    static: [land_sea_mask, geopotential_at_surface]
    period: [2020-01-01, 2020-01-07]
    step: 6h
    accumulate: {tp: 1h}  # The store has each hour's rain, and the dataset gets that of six.
    regrid: 1.5
    splits:
      train: [2020-01-01, 2020-01-05]
      val: [2020-01-06, 2020-01-07]
    automation:
      watch: false  # These days are final, so `wx ui` need not keep asking.
