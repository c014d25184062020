"""Fields that a stream computes and does not read: forcings and tendencies."""
