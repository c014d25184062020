# For `dagster dev -w workspace.yaml`. Loads $WX_CONFIG, else ./wx.yaml, else the demo's.
load_from:
  - python_module:
      module_name: wx_assets.definitions
      location_name: wx
