"""Files on a local disk, in a bucket or on a web server.

`location` is the one interface for reading them, which `local` and `url` implement. `url` sends
its requests through `cloud` or `web`. `address` keeps passwords and tokens out of what is shown.
`direct` fetches ranges at a lower cost, with `range_request`. For writing local files, see `atomic`
and `locks`.
"""
