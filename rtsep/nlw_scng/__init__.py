"""NLW-SCNG: the paper's full-band recurrence, and the band-wise version that is the default."""
