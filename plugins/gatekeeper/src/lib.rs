//! Runs Gatekeeper's constraints, mutators and expansion templates.
