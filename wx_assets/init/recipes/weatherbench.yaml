# WeatherBench (Rasp et al. 2020): 2 channels at 5.625°.

# As it stands it takes hourly ERA5 from Copernicus. docs/reference/recipes.md says where it
# departs from the paper, and `wx init SOURCE --recipe NAME` fits it to other sources.
datasets:
  weatherbench:
    source: data
    channels: [z_500, t_850]
    static: []
    step: 6h
    regrid: {to: 5.625, poles: false}
    training:
      history: 1
      forcings: []
