# ERA5 at 64x32 from WeatherBench 2's public bucket. Needs wx's extra `cloud`.
#
#   wx build --config examples/weatherbench2.yaml
#
# Tested on a local store of the same layout, and not against Google Cloud Storage itself.
catalog: catalog
datasets:
  weatherbench2:
    source:
      path: gs://weatherbench2/datasets/era5/1959-2023_01_10-6h-64x32_equiangular_conservative.zarr
      anonymous: true
    rename:
      2m_temperature: t2m
      mean_sea_level_pressure: msl
      geopotential: z
      temperature: t
    channels: [t2m, msl, z, t]
    levels: [500, 850]
    static: [land_sea_mask, geopotential_at_surface]
    period: [2010, 2020]
    splits:
      train: [2010, 2018]
      val: [2019, 2019]
      test: [2020, 2020]
    automation:
      watch: false  # The bucket does not change, so `wx ui` need not keep asking.
