"""Reading objects from S3, Google Cloud Storage and web servers. Nothing here writes."""
