"""`trnlab run --record`: from the launches of a script to a suite that gates them."""
