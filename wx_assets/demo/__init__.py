"""The simulated archive behind `wx demo`."""
