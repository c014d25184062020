"""Reading remote source files so that each byte is fetched once, and many requests wait together.

`remote_object` is the way in. Its `RemoteFile` takes the readers' word for what they will need,
and keeps what arrives in the build's `downloads`, through `kept_bytes`.
"""
