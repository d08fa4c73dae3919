"""`evalforge compare`: ranks several runs by quality and cost."""
