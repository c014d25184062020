"""Finding faults in a store from its table alone, and deciding what they mean for a build."""
