"""Great Expectations suites derived from the column schema."""
