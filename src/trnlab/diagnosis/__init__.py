"""From a wrong output to the lines behind it, by running its case again under observation."""
