"""What follows the linear filters: time-varying gains against the crosstalk that they leave."""
