"""Finding faults in a store's values, and deciding what to do about them."""
