{
 "datasets": {
  "era5": {
   "source": "data",
   "splits": {
    "train": [
     null,
     "2001-01-06"
    ],
    "val": [
     "2001-01-07",
     null
    ]
   },
   "events": {
    "warm": {
     "channel": "a",
     "reduce": "mean",
     "above": 100.3
    }
   },
   "training": {
    "steps": 4,
    "batch_size": 2,
    "devices": 1,
    "rollout": 1,
    "validate_every": 0,
    "model_options": {
     "width": 4,
     "depth": 1
    }
   },
   "encoding": "float32"
  }
 }
}