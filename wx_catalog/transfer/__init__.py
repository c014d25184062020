"""`wx push` and `wx pull`: copying a dataset version, and perhaps a run, to another catalog.

Start at `copying`. A `Shipment` lists what goes, and a `Destination` takes it: a catalog in a
folder (`to_folder`), or one in a bucket (`to_bucket`). `files` verifies all that is moved.
"""
