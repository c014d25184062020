"""Named arrays that follow the CF conventions, whether NetCDF or Zarr holds them."""
