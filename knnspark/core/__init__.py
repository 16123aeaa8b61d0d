"""The search itself, with no Spark: arrays in, arrays out.

    rows -> coordinates -> buckets -> float32 filter -> exact scores -> top k -> vote | mean | list

A metric (`metrics`) maps points to float32 coordinates (`coordinates`) in which a plain norm bounds
the true distance from below. A hash family (`families`) puts the points into buckets. A query opens
buckets nearest first, until a bound proves that the rest hold nothing nearer than its k-th
neighbour; an approximate search is the same loop with a shorter reach. The filter only ever rules
points out, with slack for rounding. Survivors are scored in float64 from their raw values and
ranked by score, then by a hash (`ties`), in `nearest`. `index` puts these together, and `router`
splits a table that is too large for one index.
"""
