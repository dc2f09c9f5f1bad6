"""The web application of `ivfml serve`: the consultation, the review and oversight pages, and the HTTP API."""
