"""Reading, fetching, generating and splitting data sets."""
