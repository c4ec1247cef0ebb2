"""A release as a laptop sees it: through the API server alone, with the hooks' own code."""
