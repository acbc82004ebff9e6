"""The CI gate: lint, each patch's tests, proofs that those tests need the patch, and the reports."""
